use std::time::Duration;

use common::flags::{address, duration, thread_count};

#[test]
fn addresses_are_read_as_people_type_them_and_default_to_loopback() {
    for text in ["127.0.0.1:80", "localhost:80", ":80", "80", " 80 "] {
        assert_eq!(address(text).unwrap().to_string(), "127.0.0.1:80", "{text}");
    }
    assert_eq!(address("[::1]:0").unwrap().to_string(), "[::1]:0");
    for text in ["", "127.0.0.1", "127.0.0.1:65536", "65536"] {
        assert!(address(text).unwrap_err().contains("expected HOST:PORT"), "{text}");
    }
}

#[test]
fn a_time_needs_a_unit_unless_it_is_zero() {
    for (text, millis) in
        [("0", 0), ("250ms", 250), ("1.5s", 1500), ("2 s", 2000), ("5m", 300_000), ("5M", 300_000)]
    {
        assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
    }
    for text in ["5", "-1s", "soon", ""] {
        assert!(duration(text).is_err(), "{text}");
    }
}

#[test]
fn a_thread_count_has_bounds() {
    let counts = ["0", "1", "1024", "1025"].map(|text| thread_count(text).ok().map(usize::from));
    assert_eq!(counts, [None, Some(1), Some(1024), None]);
}
