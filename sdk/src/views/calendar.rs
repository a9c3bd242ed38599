const DAY: i64 = 86_400;

/// A moment as a date and a time of day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Calendar {
    /// Such as 2026.
    pub year: i32,
    /// From 1.
    pub month: u32,
    /// From 1.
    pub day: u32,
    /// The day of the week.
    pub weekday: Weekday,
    /// From 0 to 23.
    pub hour: u32,
    /// From 0 to 59.
    pub minute: u32,
    /// From 0 to 59.
    pub second: u32,
}

/// A day of the week, which starts on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Weekday {
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
    Sunday,
}

impl Calendar {
    pub(super) fn at(unix_seconds: f64) -> Self {
        use Weekday::*;
        let seconds = unix_seconds.floor() as i64;
        let (days, time) = (seconds.div_euclid(DAY), seconds.rem_euclid(DAY) as u32);
        let week = [Thursday, Friday, Saturday, Sunday, Monday, Tuesday, Wednesday];
        // No year has more than 366 days, so from 1970 on this starts at the year or just before it.
        let mut year = 1970 + days.div_euclid(if days < 0 { 365 } else { 366 }).clamp(-9999, 9999);
        while first_day_of(year + 1) <= days && year < 19_999 {
            year += 1;
        }
        let february = first_day_of(year + 1) - first_day_of(year) - 337;
        let (mut day, mut month) = (days - first_day_of(year), 1);
        for length in [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30] {
            if day < length {
                break;
            }
            (day, month) = (day - length, month + 1);
        }
        Self {
            year: year as i32,
            month,
            day: (day + 1) as u32,
            weekday: week[days.rem_euclid(7) as usize],
            hour: time / 3600,
            minute: time / 60 % 60,
            second: time % 60,
        }
    }

    /// Whether it is a Saturday or a Sunday.
    pub fn is_weekend(&self) -> bool {
        self.weekday >= Weekday::Saturday
    }
}

/// In days since 1970 began.
fn first_day_of(year: i64) -> i64 {
    let leap_days_before = |year: i64| (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
    365 * (year - 1970) + leap_days_before(year) - leap_days_before(1970)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_those_of_gnu_date() {
        for (seconds, expected) in [
            (0.0, "1970-1-1 0:0:0 Thursday"),
            (-0.5, "1969-12-31 23:59:59 Wednesday"),
            (951_827_696.0, "2000-2-29 12:34:56 Tuesday"),
            (1_735_689_599.9, "2024-12-31 23:59:59 Tuesday"),
            (4_107_542_400.0, "2100-3-1 0:0:0 Monday"),
        ] {
            let Calendar { year, month, day, weekday, hour, minute, second } =
                Calendar::at(seconds);
            assert_eq!(
                format!("{year}-{month}-{day} {hour}:{minute}:{second} {weekday:?}"),
                expected
            );
        }
    }
}
