//! Puts what a server said into words that are safe to print.

/// Spells out the characters that a terminal would act on. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && c != '\n' && c != '\t') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// A few bytes as a quoted string; many bytes as their size.
pub fn quote(bytes: &[u8]) -> String {
    if bytes.len() <= 80 {
        format!("\"{}\"", bytes.escape_ascii())
    } else {
        size(bytes.len() as u64)
    }
}

/// A number of bytes, as people read it.
pub fn size(bytes: u64) -> String {
    match bytes {
        1 => "1 byte".to_owned(),
        ..10_000 => format!("{bytes} bytes"),
        10_000..0x10_0000 => format!("{} KiB", bytes >> 10),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_stay_text() {
        let safe = printable("\x1b[2J\r\u{9b}\u{202e}中\n");
        assert_eq!(safe, "\\u{1b}[2J\\r\\u{9b}\\u{202e}中\n");
        assert_eq!(quote(b"\x1b\"\xff"), r#""\x1b\"\xff""#);
    }
}
