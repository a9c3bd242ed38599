use super::*;

fn rows(text: impl Into<Vec<u8>>) -> Result<Vec<String>, String> {
    let read = Input::new("t", Cursor::new(text.into())).and_then(read);
    let (table, _) = read.map_err(|error| error.to_string())?;
    let rows = table.rows().map(|row| Vec::from_iter(row).join("|"));
    Ok([table.columns().join("|")].into_iter().chain(rows).collect())
}

#[test]
fn a_table_as_it_is_really_saved_gives_the_clean_files_rows() {
    for text in [
        "zone,price\na,0.35\nb,-2\n",
        "\u{feff}zone;price\r\na;0,35\r\n;\r\nb;-2\r\n",
        "sep=;\nzone;price\na;0,35\nb;-2",
        "Prices for Q1,,\n,,\n,zone,price\n,a,\"0,35\"\n,b,-2\n,,\n",
        "Prices, by zone\n\nzone\tprice\n a \t0.35\nb\t-2\nTotal\t-1.65\n",
        r#"[{"zone": "a", "price": 0.35}, {"price": -2, "zone": "b"}]"#,
    ] {
        assert_eq!(rows(text).unwrap(), ["zone|price", "a|0.35", "b|-2"], "{text}");
    }
}

#[test]
fn other_shapes_are_read_as_they_are_meant() {
    for (text, expected) in [
        ("hostname\nweb-1\n10.100.0.1\n", &["hostname", "web-1", "10.100.0.1"][..]),
        ("zone,price\n", &["zone|price"]),
        ("zone,0,1,2\na,5,6,\n", &["zone|0|1|2", "a|5|6|"]),
        ("host;address;tags\na;10.100.0.1;x,y\n", &["host|address|tags", "a|10.100.0.1|x,y"]),
        (r#"{"b": 2, "a": null}"#, &["key|value", "b|2", "a|"]),
        (r#"{"a": {"price": 1}, "b": {"spot": true}}"#, &["key|price|spot", "a|1|", "b||true"]),
        (r#"["web-1", "web-2"]"#, &["key", "web-1", "web-2"]),
        ("[]", &["key"]),
        ("zone;price\na;1,006\nb;0,526\n", &["zone|price", "a|1.006", "b|0.526"]),
    ] {
        assert_eq!(rows(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn what_could_be_misread_is_refused_with_its_cause() {
    for (text, cause) in [
        ("a,0.35\nb,0.2\n", "t:1:1: this row holds values"),
        (",zone,price\n0,a,0.35\n1,b,0.2\n", "names every column"),
        ("zone,price\na,1\na,2\n", "t:3:1: it has two rows named `a`"),
        ("zone,price\na,\"1,024\"\n", "a fraction or thousands"),
        ("Prices,EUR\nzone,price\na,1\n", "remove the row above it"),
        ("zone;price\na;1.024\n", "a fraction or thousands"),
        ("zone,price\na,1\nb,2\nc,0,35\n", "more columns than the header"),
        ("zone,price\na,1\nb,2\nc", "is it cut short?"),
        (r#"{"a": 1, "a": 2}"#, "row 2: it has two rows named `a`"),
        (r#"{"a": {"price": [1]}}"#, "`price` holds a list or an object"),
        ("[\n{\"a\": }]", "t:2:7"),
    ] {
        let message = rows(text).unwrap_err();
        assert!(message.contains(cause), "{text}: {message}");
    }
    assert!(rows(*b"zone,price\nM\xfcnchen,1\n").unwrap_err().contains("save it as UTF-8"));
    assert!(rows(format!("a,b{}", "\n".repeat(MAX_TABLE_BYTES))).unwrap_err().contains("16 MiB"));
}
