//! `http` nodes that read feeds.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Map, Value, json};
use testkit::{Answer, Receiver};

use super::{error, id, run};
use crate::home;

pub fn rss(items: &str) -> String {
    format!("<rss version='2.0'><channel><title>News</title>{items}</channel></rss>")
}

fn titled(title: &str) -> String {
    rss(&format!(
        "<item><guid>1</guid><title>{title}</title></item><item><guid>2</guid><title>Next</title></item>"
    ))
}

fn ok(body: impl Into<Vec<u8>>) -> Answer {
    Answer::new(200, body.into())
}

/// Fetches each of `answers` in one job, whose nodes are called `n0`, `n1` and so on.
fn fetch_all(answers: Vec<Answer>) -> Value {
    let count = answers.len();
    let server =
        Receiver::new(move |hit| answers[hit.uri.path()[1..].parse::<usize>().unwrap()].clone());
    let mut nodes = Map::new();
    for number in 0..count {
        let http = json!({ "url": server.url(&format!("/{number}")), "parse": "feed" });
        nodes.insert(format!("n{number}"), json!({ "http": http }));
    }
    let job = run(&home(), &json!({ "nodes": nodes }).to_string());
    serde_json::from_str(&job.to_string().replace(&server.url(""), "http://feed")).unwrap()
}

#[track_caller]
fn entries(job: &Value, number: usize) -> &Vec<Value> {
    let node = &job["nodes"][format!("n{number}")];
    let entries = node["result"]["body"].as_array();
    entries.unwrap_or_else(|| panic!("feed {number}: {node}"))
}

/// Checks that each answer gives an entry with that title, and then the entry `Next`.
#[track_caller]
fn check_titles(cases: Vec<(Answer, &str)>) {
    let (answers, titles): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let job = fetch_all(answers);
    for (number, title) in titles.into_iter().enumerate() {
        let found = Vec::from_iter(entries(&job, number).iter().map(|entry| &entry["title"]));
        assert_eq!(found, [title, "Next"], "feed {number}");
    }
}

#[test]
fn sloppy_xml_gives_the_entries_of_a_clean_feed() {
    let clean = titled("Tea");
    let with_root = |root: &str| ok(clean.replace("<rss version='2.0'>", root));
    let with_child = |child: &str| ok(clean.replacen("<guid>", &format!("{child}<guid>"), 1));
    let items_last = clean
        .replace("</channel>", "")
        .replace("News</title>", "News</title></channel>");
    check_titles(vec![
        (ok(titled("Q&A & more")), "Q&A & more"),
        (ok(titled("1 < 2, it's <3")), "1 < 2, it's <3"),
        (ok(titled("a <b")), "a <b"),
        (ok(titled("a <i>b</i> c")), "a b c"),
        (ok(titled("Caf&eacute;")), "Café"),
        (
            ok(titled("<![CDATA[Ann&#8217;s <b>tea</b> &amp; cake]]>")),
            "Ann’s tea & cake",
        ),
        (ok(titled("Vec&lt;T&gt; at AT&amp;T")), "Vec<T> at AT&T"),
        (ok(clean.replace("Tea</title>", "Tea</Title>")), "Tea"),
        (
            ok(format!(
                "{}<?xml version='1.0' encoding='ISO-8859-1'?>{clean}",
                "\n".repeat(99)
            )),
            "Tea",
        ),
        (
            ok(format!("<br /><b>Warning</b>: oops\n{clean}<p>& more")),
            "Tea",
        ),
        (ok(clean.replace("</channel></rss>", "")), "Tea"),
        (ok(items_last), "Tea"),
        (with_root("<rss>"), "Tea"),
        (with_root("<rss version='2'>"), "Tea"),
        (
            with_root("<rss version='2.0' xmlns='http://backend.userland.com/rss2'>"),
            "Tea",
        ),
        (with_child("<description>a<br>b</description>"), "Tea"),
        (
            with_child("<itunes:duration>99999999999999999999:00:00</itunes:duration>"),
            "Tea",
        ),
        (with_child("<pubDate>soon</pubDate><link/>"), "Tea"),
    ]);
}

#[test]
fn every_format_is_read() {
    let entries = "<entry><id>1</id><title>Tea</title><summary/></entry><entry><id>2</id><title>Next</title></entry>";
    let atom = |namespace: &str| format!("<feed xmlns='{namespace}'>{entries}</feed>");
    let clean = atom("http://www.w3.org/2005/Atom");
    let prefixed = clean
        .replace('<', "<a:")
        .replace("<a:/", "</a:")
        .replace("xmlns", "xmlns:a");
    let typed = |title: &str| ok(clean.replace("<title>Tea", title));
    let rdf = "<rdf:RDF xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns='http://purl.org/rss/1.0/'>\
        <channel><title>News</title></channel><item><title>Tea</title></item><item><title>Next</title></item></rdf:RDF>";
    let items = json!([{ "id": 1, "title": "a &amp; b" }, { "id": "2", "title": "Next" }]);
    let json_feed = json!({ "version": "https://jsonfeed.org/version/1.1", "items": items });
    check_titles(vec![
        (ok(clean.clone()), "Tea"),
        (ok(atom("https://www.w3.org/2005/Atom")), "Tea"),
        (ok(atom("http://purl.org/atom/ns#")), "Tea"),
        (ok(prefixed), "Tea"),
        (
            typed("<title type='html'>&lt;b>a&lt;/b> &amp;amp; b"),
            "a & b",
        ),
        (typed("<title type='text'>a &amp;amp; b"), "a &amp; b"),
        (
            typed("<title type='xhtml'><div><b>a</b> &amp; b</div>"),
            "a & b",
        ),
        (ok(rdf), "Tea"),
        (ok(json_feed.to_string()), "a &amp; b"),
    ]);
}

#[test]
fn any_character_set_is_read_whatever_the_labels_claim() {
    let declared = |label: &str, title: &str| {
        format!("<?xml version='1.0' encoding='{label}'?>{}", titled(title))
    };
    let encoded = |label: &str, text: String| {
        let encoding = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap();
        ok(encoding.encode(&text).0)
    };
    let served_as = |answer: Answer, label: &str| {
        answer.header("content-type", format!("text/xml; charset={label}"))
    };
    let utf16 = |text: String| {
        ok(Vec::from_iter(
            text.encode_utf16().flat_map(u16::to_le_bytes),
        ))
    };
    check_titles(vec![
        (encoded("shift_jis", declared("Shift_JIS", "日本")), "日本"),
        (
            encoded("iso-2022-jp", declared("ISO-2022-JP", "日本")),
            "日本",
        ),
        (served_as(encoded("koi8-r", titled("Чай")), "koi8-r"), "Чай"),
        (
            served_as(
                encoded("cp1251", declared("windows-1251", "Чай")),
                "iso-8859-1",
            ),
            "Чай",
        ),
        (
            served_as(encoded("latin1", declared("ISO-8859-1", "Café")), "utf-8"),
            "Café",
        ),
        (ok(declared("ISO-8859-1", "Café")), "Café"),
        (ok(declared("UTF-16", "Café")), "Café"),
        (utf16(format!("\u{feff}{}", titled("Café"))), "Café"),
        (utf16(titled("Café")), "Café"),
        (encoded("latin1", declared("UTF-8", "Café")), "Caf\u{fffd}"),
    ]);
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn any_compression_is_read() {
    let feed = titled("Tea").into_bytes();
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(&feed).unwrap();
    let mut deflate = DeflateEncoder::new(Vec::new(), Compression::fast());
    deflate.write_all(&feed).unwrap();
    // This is one stored block and then an empty last one.
    let header = ((feed.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes();
    let brotli = [&header[..3], &feed, &[3]].concat();
    let zstd =
        ruzstd::encoding::compress_to_vec(&feed[..], ruzstd::encoding::CompressionLevel::Fastest);

    let encoded = |name: &str, body: Vec<u8>| (ok(body).header("content-encoding", name), "Tea");
    check_titles(vec![
        encoded("gzip", gzip(&feed)),
        encoded("X-Gzip, gzip", gzip(&gzip(&feed))),
        encoded("deflate", zlib.finish().unwrap()),
        encoded("deflate", deflate.finish().unwrap()),
        encoded("br", brotli),
        encoded("zstd", zstd),
        encoded("identity", feed.clone()),
        (ok(gzip(&feed)), "Tea"),
    ]);
}

#[test]
fn what_is_no_feed_fails_and_is_not_read_as_empty() {
    let bomb = gzip(&vec![b' '; 1 << 20]).repeat(17);
    let half = gzip(titled("Tea").as_bytes())[..40].to_vec();
    let job = fetch_all(vec![
        ok("<!doctype html><html><body>Sign in</body></html>"),
        ok(r#"{"error": "no"}"#),
        ok(bomb).header("content-encoding", "gzip"),
        ok(half).header("content-encoding", "gzip"),
        ok("<rss><channel><item><title>Te"),
        ok("<rss><channel><list><item><title>Tea</title></item></list></channel></rss>"),
        ok(rss("")),
        ok("<rss><channel><item><title>Tea</title></item><item><title>Ca"),
    ]);
    let causes = [
        "starts with <!doctype html>",
        "not an RSS, Atom or JSON feed",
        "over the limit",
        "gzip compression is damaged",
        "cut off",
        "1 of the feed's 1 entries cannot be read",
    ];
    for (number, cause) in causes.into_iter().enumerate() {
        let error = error(&job, &format!("n{number}"));
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(entries(&job, 6).len(), 0);
    assert_eq!(entries(&job, 7).len(), 1, "half an entry is left out");
}

#[test]
fn an_entry_has_the_link_of_its_story_and_a_stable_id() {
    let feed = rss(
        "<item><comments>https://example.com/talk</comments><link>https://example.com/?a=1&region=2</link>\
        <title>Tea</title><author>ann@example.com (Ann)</author><pubDate>Mon, 4 Jan 2027 09:00:00 EST</pubDate>\
        <description>a <b>b</b> c</description></item>\
        <item><guid>7</guid></item><item><guid>https://example.com/8</guid></item><item><link>/9</link></item>\
        <item><guid>10</guid><link>http://10.0.0.1/</link></item><item><description>Pool closed</description></item>",
    );
    let atom = "<feed xml:base='https://example.com/a/'><entry><id>tag:1</id><title>Tea</title>\
        <link rel='replies' href='talk'/><link href='story?a=1&amp;b=2&c'/></entry><entry><id>tag:2</id></entry><entry><link href='http://10.0.0.1/'/></entry></feed>";
    let job = fetch_all(vec![ok(feed.clone()), ok(feed), ok(atom)]);
    let link = "https://example.com/?a=1&region=2";
    assert_eq!(
        entries(&job, 0)[0],
        json!({ "id": link, "title": "Tea", "link": link, "summary": "a <b>b</b> c", "content": null,
            "author": "Ann", "published": "2027-01-04T14:00:00Z", "id_is_link": true })
    );
    let links = |number| {
        Value::from_iter(
            entries(&job, number)
                .iter()
                .map(|entry| entry["link"].clone()),
        )
    };
    assert_eq!(
        links(0),
        json!([
            link,
            null,
            "https://example.com/8",
            "http://feed/9",
            "http://10.0.0.1/",
            null
        ])
    );
    assert_eq!(
        links(2),
        json!([
            "https://example.com/a/story?a=1&b=2&c",
            null,
            "http://10.0.0.1/"
        ])
    );
    assert_eq!(entries(&job, 0), entries(&job, 1));
}

#[test]
fn a_title_is_the_same_whether_or_not_its_feed_escapes_it() {
    let words = prop::sample::select(vec![
        "&", "R&D", "<", "<3", ">", "it's", "\"", "é", "&&", "a", "x=1&y=2",
    ]);
    let strategy = prop::collection::vec(words, 1..6);
    let mut runner = TestRunner::deterministic();
    let titles: Vec<String> = (0..20)
        .map(|_| strategy.new_tree(&mut runner).unwrap().current().join(" "))
        .collect();
    let mut cases = Vec::new();
    for title in &titles {
        let escaped = title.replace('&', "&amp;").replace('<', "&lt;");
        cases.push((ok(titled(title)), title.as_str()));
        cases.push((ok(titled(&escaped)), title.as_str()));
    }
    check_titles(cases);
}

#[test]
fn a_304_gives_the_entries_again_so_that_none_is_lost() {
    const DATE: &str = "Fri, 01 Jan 2021 09:00:00 GMT";
    let server = Receiver::new(|hit| {
        if hit.uri.path() == "/old" {
            Answer::new(301, "").header("location", "/new")
        } else if hit.header("if-none-match") == "\"v1\"" {
            Answer::new(304, "")
        } else {
            ok(titled("Tea"))
                .header("etag", "\"v1\"")
                .header("last-modified", DATE)
        }
    });
    let home = home();
    let poll = |program: &str| {
        let dag = json!({ "nodes": {
            "get": { "http": { "url": server.url("/old"), "parse": "feed" } },
            "new": { "needs": "get", "unseen": { "items": "{{ nodes.get.result.body }}", "first_run": "all" } },
            "use": { "needs": "new", "command": [program] },
        } });
        run(&home, &dag.to_string())
    };
    let count = |job: &Value| job["nodes"]["new"]["result"].as_array().unwrap().len();
    let failed = poll("false");
    let second = poll("true");
    assert_eq!(
        second["nodes"]["get"]["result"],
        failed["nodes"]["get"]["result"]
    );
    assert_eq!([count(&second), count(&poll("true"))], [2, 0]);
    let log = home.run(&format!("dag logs {}", id(&second))).stdout;
    assert!(log.contains("not modified"), "{log}");

    let hits = server.hits.all();
    let dates = Vec::from_iter(hits.iter().map(|hit| hit.header("if-modified-since")));
    assert_eq!(dates, ["", "", "", DATE, "", DATE]);
}

#[test]
fn an_atom_entrys_link_is_its_web_page() {
    let job = fetch_all(vec![ok(
        "<feed xmlns='http://www.w3.org/2005/Atom'><entry><id>1</id>\
        <link rel='alternate' type='application/pdf' href='https://example.com/a.pdf'/>\
        <link rel='alternate' type='text/html' href='https://example.com/a'/>\
        <link rel='alternate' type='text/plain' href='https://example.com/a.txt'/></entry></feed>",
    )]);
    assert_eq!(entries(&job, 0)[0]["link"], "https://example.com/a");
}
