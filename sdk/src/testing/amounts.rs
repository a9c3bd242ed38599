use std::collections::BTreeMap;

/// Thousandths of each resource.
#[derive(Clone, Debug, Default)]
pub struct Amounts(pub BTreeMap<String, i64>);

impl Amounts {
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let mut amounts = Self::default();
        for part in text.split(';').filter(|part| !part.trim().is_empty()) {
            let pair = part.split_once(':').map(|it| (it.0.trim(), it.1.trim().parse::<f64>()));
            let Some((name, Ok(amount))) = pair else {
                panic!("`{part}` is not NAME:NUMBER, as in `cpus:2;mem:1024;ports:100`")
            };
            *amounts.0.entry(name.into()).or_default() += (amount * 1000.0).round() as i64;
        }
        amounts
    }

    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for (name, amount) in parts.into_iter().flat_map(|part| &part.0) {
            *sum.0.entry(name.clone()).or_default() += amount;
        }
        sum
    }

    pub fn without(&self, taken: &Self) -> Self {
        let mut rest = self.clone();
        for (name, amount) in &taken.0 {
            let left = rest.0.entry(name.clone()).or_default();
            *left -= amount;
            assert!(*left >= 0, "an agent has less `{name}` than is used and on offer there");
        }
        rest
    }
}
