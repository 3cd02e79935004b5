//! The config file's JSON, which may have comments and trailing commas.

/// Drops a byte order mark and blanks out comments and trailing commas, which leaves strict JSON
/// with every line where it was.
pub(crate) fn strict(text: &str) -> String {
    let mut rest = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut out = String::new();
    let mut open_comma = None;
    let mut last = '[';
    while let Some(first) = rest.chars().next() {
        let comment = match rest.get(..2) {
            Some("//") => Some(rest.find(['\n', '\r']).unwrap_or(rest.len())),
            // One that is never closed is left for the parser to point at.
            Some("/*") => match rest[2..].find("*/") {
                Some(end) => Some(end + 4),
                None => return out + rest,
            },
            _ => None,
        };
        let length = comment.unwrap_or_else(|| {
            if first == '"' {
                string_length(rest)
            } else {
                first.len_utf8()
            }
        });
        let token = &rest[..length];
        rest = &rest[length..];
        if comment.is_some() || first.is_ascii_whitespace() {
            out.extend(token.chars().map(|c| if c == '\n' { c } else { ' ' }));
            continue;
        }
        if let Some(comma) = open_comma.take().filter(|_| matches!(first, ']' | '}')) {
            out.replace_range(comma..=comma, " ");
        }
        open_comma = (first == ',' && !matches!(last, '[' | '{' | ',')).then_some(out.len());
        last = first;
        out.push_str(token);
    }
    out
}

fn string_length(text: &str) -> usize {
    let mut escaped = true;
    let is_end = |byte: u8| {
        let is_plain = !escaped;
        escaped = is_plain && byte == b'\\';
        is_plain && byte == b'"'
    };
    text.bytes()
        .position(is_end)
        .map_or(text.len(), |end| end + 1)
}
