//! The bodies of the v1 APIs: what is read in one encoding survives a trip through either.

#![no_main]

use proffer_mesos::{Encoding, Message, executor, operator, scheduler};

const ENCODINGS: [Encoding; 2] = [Encoding::Json, Encoding::Protobuf];

fn read<M: Message>(body: &[u8]) {
    for message in ENCODINGS.iter().filter_map(|encoding| encoding.decode::<M>(body).ok()) {
        // JSON spells out defaults, and NaN equals nothing, so it is the JSON that is compared.
        let json = |message: &M| String::from_utf8(Encoding::Json.encode(message)).unwrap();
        for encoding in ENCODINGS {
            let again: M = encoding.decode(&encoding.encode(&message)).unwrap();
            assert_eq!(json(&again), json(&message));
        }
    }
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    read::<scheduler::Call>(body);
    read::<scheduler::Event>(body);
    read::<executor::Call>(body);
    read::<operator::Call>(body);
});
