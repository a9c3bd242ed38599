//! `docs/abi.md` describes the records that the host writes.

use std::any::type_name_of_val;
use std::mem::offset_of;

use proffer_sdk::abi::*;

use crate::repository;

/// A record's size, and the start of each row of its table. A missing field does not compile.
macro_rules! layouts {
    ($($record:ident { $($field:ident)* })*) => {[$({
        let $record { $($field),* } = $record::default();
        let rows = vec![$(format!(
            "| {} | `{}` | `{}` |",
            offset_of!($record, $field),
            stringify!($field),
            type_name_of_val(&$field).replace("proffer_sdk::abi::", ""),
        )),*];
        (stringify!($record), size_of::<$record>(), rows)
    }),*]};
}

#[test]
fn the_documented_offsets_are_the_real_ones() {
    let page = std::fs::read_to_string(repository("docs/abi.md")).unwrap();
    let layouts = layouts! {
        Span { address len }
        Amounts { common other }
        Amount { name thousandths }
        Usage { name as_of current averages }
        Round {
            size flags stage agent_count now seed interval settings total scalar_total minimums
            unshared_names agents roles frameworks free used state reply placing waived reserved
        }
        Agent {
            size open_offers key id name region zone attributes total free used last_offer
            last_release last_failure gpus maintenance measured
        }
        Task { size framework agent tasks started resources }
        Role {
            size parent key path weight guarantees limits allocated used times_offered last_offer
            usage frameworks
        }
        Framework {
            size flags capabilities role key arrival id name principal labels minimums usage demand
            used allocated times_offered last_offer offers_this_round open_offers expired_offers
            tasks declines_in_a_row arrived last_launch last_revive last_expiry last_decline declines
            waiting_since usual_task
        }
        Offer { size agent framework resources executors tasks failures declines }
        Verdict { size flags reason caps expires_in refusal_at_most at_most_tasks waives }
        Cap { name amount }
        Reply { flags abstains wake_at state summary }
        Plan { offers agents }
        Count { tasks open_offers least values }
    };
    assert_eq!(page.matches("| Offset |").count(), layouts.len());
    for (record, size, rows) in layouts {
        let (_, section) = page.split_once(&format!("### {record}\n\n")).expect(record);
        assert!(section.starts_with(&format!("{size} bytes")), "{record} has {size} bytes");
        let table = section.lines().skip_while(|line| !line.starts_with("|--")).skip(1);
        let documented: Vec<String> = table
            .take_while(|line| line.starts_with('|'))
            .map(|line| line.split_inclusive('|').take(4).collect())
            .collect();
        assert_eq!(documented, rows, "{record}");
    }
}
