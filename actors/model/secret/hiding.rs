//! Keeping URLs out of messages.

/// What stands in place of a secret.
pub const REDACTED: &str = "[redacted]";

/// `message` with every URL in it reduced to its scheme, for errors that quote what a user typed.
pub fn hide_urls(message: &str) -> String {
    let mut pieces = message.split("://");
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece
            .find(|c: char| c.is_whitespace() || "'\"`".contains(c))
            .unwrap_or(piece.len());
        out.push_str("://");
        if end > 0 {
            out.push_str(REDACTED);
        }
        out.push_str(&piece[end..]);
    }
    out
}
