use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;

fn filled() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let batch = (0..40).fold(Batch::new(), |batch, n| batch.put(format!("key/{n}"), vec![n; 700]));
    Store::open(&directory).unwrap().write(batch).unwrap();
    let file = directory.path().join("store/proffer.sqlite");
    (directory, file)
}

fn contents(store: &Store) -> Vec<(Option<Vec<u8>>, String)> {
    store.keys("").unwrap().into_iter().map(|key| (store.get(&key).unwrap(), key)).collect()
}

#[test]
fn records_outlive_the_process_and_list_in_order() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&directory).unwrap();
    let batch = Batch::new().put_json("w/é", &3).put_json("w/%", &1).put_json("w/b", &2);
    store.write(batch.put("w", "").put("w0", vec![7; 5 << 20]).put("w/gone", "0")).unwrap();
    store.write(Batch::new().delete("w/gone").delete("never there")).unwrap();
    drop(store);

    let store = Store::open(&directory).unwrap();
    let listed = store.list_json::<u8>("w/").unwrap();
    assert_eq!(listed, [("w/%".into(), 1), ("w/b".into(), 2), ("w/é".into(), 3)]);
    assert_eq!(store.get("w").unwrap(), Some(vec![]));
    assert_eq!(store.get("w0").unwrap(), Some(vec![7; 5 << 20]));
    assert_eq!(store.get("w/gone").unwrap(), None);
    assert!(matches!(store.get_json::<String>("w/b"), Err(StoreError::Record { .. })));
}

#[test]
fn a_batch_past_a_limit_changes_nothing() {
    let store = Store::in_memory().unwrap();
    for (key, size) in [("k".repeat(MAX_KEY + 1), 0), ("k".into(), MAX_VALUE + 1)] {
        let refused = store.write(Batch::new().put("a", "1").put(key, vec![0; size]));
        assert!(matches!(refused, Err(StoreError::TooLarge { .. })));
    }
    assert!(store.keys("").unwrap().is_empty());
}

#[test]
fn a_work_directory_takes_one_master_at_a_time() {
    let (directory, _) = filled();
    let first = Store::open(&directory).unwrap();
    assert!(matches!(Store::open(&directory), Err(StoreError::InUse(_))));
    drop(first);
    Store::open(&directory).unwrap();
}

#[test]
fn a_store_that_is_cut_short_or_missing_does_not_open() {
    let (directory, file) = filled();
    let whole = fs::read(&file).unwrap();
    for length in [0, 1, 100, 4096, 8192, whole.len() / 2, whole.len() - 1] {
        fs::write(&file, &whole[..length]).unwrap();
        let opened = Store::open(&directory);
        assert!(matches!(opened, Err(StoreError::Damaged { .. })), "{length}: {opened:?}");
    }
    fs::remove_file(&file).unwrap();
    assert!(matches!(Store::open(&directory), Err(StoreError::Damaged { .. })));
}

#[test]
fn a_changed_byte_is_noticed_or_harmless() {
    let (directory, file) = filled();
    let expected = contents(&Store::open(&directory).unwrap());
    let whole = fs::read(&file).unwrap();
    let page_headers = (0..whole.len()).step_by(4096).flat_map(|page| page..page + 12);
    let mut noticed = 0;
    for position in (0..whole.len()).step_by(211).chain(page_headers) {
        let mut changed = whole.clone();
        changed[position] ^= 0x11;
        fs::write(&file, changed).unwrap();
        match Store::open(&directory) {
            Ok(store) => assert!(contents(&store) == expected, "byte {position}"),
            Err(_) => noticed += 1,
        }
    }
    assert!(noticed > 100);
}

#[test]
fn a_store_from_a_later_release_is_refused_with_both_formats() {
    let (directory, file) = filled();
    rusqlite::Connection::open(file).unwrap().pragma_update(None, "user_version", 7).unwrap();
    let message = Store::open(&directory).unwrap_err().to_string();
    assert!(message.contains("has format 7") && message.contains("up to format 1"), "{message}");
}
