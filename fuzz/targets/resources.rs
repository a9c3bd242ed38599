//! What operators type: resources, attributes, fault domains, minimums and durations.

#![no_main]

use proffer_master::resources::{from_messages, parse_minimums, to_messages};
use proffer_mesos::{duration, text};

libfuzzer_sys::fuzz_target!(|typed: &str| {
    if let Ok(Ok(resources)) = text::parse_resources(typed).map(|it| from_messages(&it)) {
        _ = (resources.to_string(), resources.quantities());
        assert_eq!(from_messages(&to_messages(&resources)), Ok(resources));
    }
    if let Ok(time) = duration::parse(typed) {
        assert_eq!(duration::parse(&duration::format(time)), Ok(time));
    }
    _ = text::parse_attributes(typed);
    _ = text::parse_domain(typed);
    _ = parse_minimums(typed);
});
