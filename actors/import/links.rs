//! The links and pictures in a row's cells.

/// No kind takes this many files. The limit is needed because files are read before their kind is asked.
pub const MAX_ITEMS: usize = 20;
const FILE_EXTENSIONS: [&str; 9] = [
    "png", "jpg", "jpeg", "gif", "webp", "heic", "mp4", "mov", "pdf",
];

fn starts_like_a_url(text: &str) -> bool {
    let starts_with = |start: &&str| {
        text.get(..start.len())
            .is_some_and(|own| own.eq_ignore_ascii_case(start))
    };
    ["http://", "https://", "www."].iter().any(starts_with)
}

pub fn is_url(text: &str) -> bool {
    starts_like_a_url(text) && !text.contains(char::is_whitespace)
}

pub fn is_media_file(text: &str) -> bool {
    let extension = text.rsplit_once('.').map_or("", |(_, extension)| extension);
    FILE_EXTENSIONS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(extension))
}

/// The URLs and paths in a cell. A separator inside a URL, as in `w_100,h_50`, does not end it.
///
/// A list that is over [`MAX_ITEMS`] is cut short just past that.
pub fn items(cell: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let mut start = 0;
    for (at, separator) in cell.match_indices([',', ';', '|', '\n', ' ']) {
        let current = &cell[start..at];
        let rest = &cell[at + separator.len()..];
        let ends_item = match separator {
            "\n" | "|" => true,
            _ if current.is_empty() => true,
            _ if starts_like_a_url(current) => {
                starts_like_a_url(rest) || rest.starts_with(' ') || rest.is_empty()
            }
            _ => separator == ";",
        };
        if !ends_item {
            continue;
        }
        start = at + separator.len();
        if !current.trim().is_empty() {
            items.push(current.trim());
        }
        if items.len() > MAX_ITEMS {
            return items;
        }
    }
    if !cell[start..].trim().is_empty() {
        items.push(cell[start..].trim());
    }
    items
}

/// `text` with `url` on a last line, unless it shows that URL already.
pub fn with_link(text: &str, url: &str) -> String {
    let address = url
        .split_once("://")
        .map_or(url, |(_, address)| address)
        .trim_end_matches('/');
    // `example.com/menu-old` does not show `example.com/menu`.
    let ends_there = |rest: &str| {
        let rest = rest.trim_start_matches(['/', '.', ',', '!', '?', ':', ')', ']', '>', '*', '"']);
        rest.is_empty() || rest.starts_with(char::is_whitespace)
    };
    let is_shown = text
        .match_indices(address)
        .any(|(at, _)| ends_there(&text[at + address.len()..]));
    if is_shown {
        text.to_owned()
    } else if text.trim().is_empty() {
        url.to_owned()
    } else {
        format!("{}\n{url}", text.trim_end())
    }
}
