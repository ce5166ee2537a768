//! CSV, TSV and xlsx, in and out.

pub mod hostile;
mod layouts;
mod round_trip;

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
use serde_json::{Value, json};
use testkit::{Home, Receiver};

use crate::{column, home_with};

fn home() -> Home {
    let home = home_with("discord", &Receiver::ok(), "");
    home.channel("other", "slack", &testkit::closed_port("/"), "")
        .configure("timezone = 'Europe/Berlin'");
    home
}

/// What importing `file` would queue, as channel, time and body.
#[track_caller]
fn read(home: &Home, file: impl AsRef<[u8]>, flags: &str) -> Value {
    let preview = home
        .write("sheet", file)
        .json(&format!("content queue import sheet --dry-run {flags}"))["preview"]
        .take();
    preview
        .as_array()
        .unwrap()
        .iter()
        .map(|post| json!([post["channel"], post["scheduled_at"], post["body"]]))
        .collect()
}

fn two_posts() -> Value {
    json!([
        ["news", "2099-03-13T08:00:00Z", "Tea; \"cake\", é\nand more"],
        ["news", "2099-03-13T23:00:00Z", "42"]
    ])
}

#[test]
fn text_files_read_the_same_however_they_were_saved() {
    let home = home();
    let clean = "channel,scheduled_at,body\nnews,2099-03-13 09:00,\"Tea; \"\"cake\"\", é\nand more\"\nnews,2099-03-14 00:00,42\n";
    let body = "\"Tea; \"\"cake\"\", é\r\nand more\"";
    let tabs = format!(
        "Message\tWhen\tPlatform\r\n{body}\t3/13/2099 9:00 AM\t#News\r\n42\t3/14/2099 12:00 AM\tnews"
    );
    let files = [
        (clean.as_bytes().to_vec(), ""),
        (format!("\u{feff}sep=;\r\n[Draft] March, 2099;;;\r\n;;;\r\nDate;Time;Notes;Post text;\r\n13.03.2099;09:00;x;{body};\r\n\r\n14.03.2099;0:00;;42\r\n15.03.2099;;;\r\n").into(), "--channel news"),
        (format!("\u{feff}{tabs}").encode_utf16().flat_map(u16::to_le_bytes).collect(), ""),
        (clean.replace("body", "Wortlaut").into(), "--map body=Wortlaut"),
    ];
    for (file, flags) in files {
        assert_eq!(read(&home, file, flags), two_posts());
    }
}

#[test]
fn what_cannot_be_read_for_sure_is_named() {
    let home = home();
    let header = "channel,scheduled_at,body\r\n";
    let cases: [(Vec<u8>, &str); 10] = [
        (
            format!("{header}\r\nnews,2099-03-29 02:30,x\r\n").into(),
            "line 3: 2099-03-29T02:30:00 does not exist in Europe/Berlin",
        ),
        (
            format!("{header}news,2099-10-25 02:30,\"x\ny\"")
                .replace('\r', "")
                .into(),
            "line 2: 2099-10-25T02:30:00 happens twice",
        ),
        (
            format!("{header}news,2099-03-01 09:00,one, two").into(),
            "more cells than the header",
        ),
        (
            format!("{header}news,2099-03-01 09:00,\"open\r\nnews,2099-03-02 09:00,x").into(),
            "never closed",
        ),
        (
            [header.as_bytes(), b"news,2099-03-01 09:00,caf\xe9"].concat(),
            "CSV UTF-8",
        ),
        (
            format!("{header}{}", ",".repeat(16_384)).into(),
            "limit of 16384 cells",
        ),
        ("wann,was\n2099-03-01 09:00,x".into(), "--map body=HEADER"),
        (
            "when,text,message\n2099-03-01 09:00,x,y".into(),
            "could be the body",
        ),
        (
            "channel,when,text,file\nnews,2099-03-01 09:00,x,../secret".into(),
            "must be in the sheet's folder",
        ),
        (b"PK\x03\x04 and then nothing".into(), "not a readable xlsx"),
    ];
    for (file, cause) in cases {
        home.write("sheet", file)
            .run("content queue import sheet")
            .failed(3, cause);
    }
}

#[test]
fn a_workbook_has_real_dates_in_one_column_or_two() {
    let (home, mut book) = (home(), Workbook::new());
    book.add_worksheet()
        .set_name("Notes")
        .unwrap()
        .write(0, 0, "Nothing to post")
        .unwrap();
    for name in ["One", "Two"] {
        let sheet = book.add_worksheet().set_name(name).unwrap();
        sheet
            .write(0, 1, "March")
            .unwrap()
            .write_row(
                2,
                1,
                [
                    "Channel",
                    "Text",
                    "Date",
                    if name == "Two" { "Time" } else { "Owner" },
                ],
            )
            .unwrap();
        sheet
            .write_row(3, 1, ["news", "Tea; \"cake\", é\nand more"])
            .unwrap()
            .write(5, 1, "news")
            .unwrap()
            .write(5, 2, 42)
            .unwrap();
        for (row, day, hour) in [(3, 13, 9.0), (5, 14, 0.0)] {
            let (date, time) = (
                ExcelDateTime::from_ymd(2099, 3, day).unwrap().to_excel(),
                hour / 24.0 * (1.0 - 1e-9),
            );
            let format = |code: &str| Format::new().set_num_format(code);
            sheet
                .write_with_format(
                    row,
                    3,
                    date + if name == "One" { time } else { 0.0 },
                    &format("dd/mm/yyyy hh:mm"),
                )
                .unwrap();
            sheet
                .write_with_format(row, 4, time, &format("hh:mm"))
                .unwrap();
        }
    }
    let file = book.save_to_buffer().unwrap();
    for sheet in ["one", "3"] {
        assert_eq!(read(&home, &file, &format!("--sheet {sheet}")), two_posts());
    }
    home.run("content queue import sheet")
        .failed(3, "several sheets hold posts: One, Two");
}

#[test]
fn a_row_may_have_several_channels_and_attachments() {
    let receiver = Receiver::ok();
    let home = home_with("discord", &receiver, "");
    home.channel("other", "discord", &receiver.url("/"), "")
        .write("march/pics/a.png", "PICTURE");
    let import = |channels: &str| {
        home.write(
            "march/plan.csv",
            format!(
                "channels,when,text,image,key\n\"{channels}\",2020-01-01 09:00,hi,pics/a.png,k"
            ),
        );
        home.json("content queue import march/plan.csv --allow-past")
    };
    import("news");
    import("news, other");
    assert_eq!(column(&home.posts(), "channel"), json!(["news", "other"]));
    std::fs::remove_dir_all(home.path("march")).unwrap();
    home.json("content queue run-pending");
    assert_eq!(
        receiver
            .hits
            .all()
            .iter()
            .filter(|hit| String::from_utf8_lossy(&hit.body).contains("PICTURE"))
            .count(),
        2
    );
}

#[test]
fn a_csv_export_round_trips_and_no_cell_of_it_runs() {
    let (from, to) = (home(), home());
    for body in [
        "=1+1",
        "+x",
        "- item",
        "@here",
        "'=kept",
        "'plain",
        "a;=b\n\"c\"",
    ] {
        from.write("body", body).json("content publish --channel news --body-file body --title =T --format plain --username U --at '2099-01-01 09:00'");
    }
    let csv = from
        .run("content queue export --format csv")
        .succeeded()
        .stdout;
    let mut rows = csv::Reader::from_reader(csv.as_bytes());
    assert!(rows.records().all(|row| {
        row.unwrap()
            .iter()
            .all(|cell| !cell.starts_with(['=', '+', '-', '@']))
    }));
    assert_eq!(
        from.write("out.csv", &csv)
            .json("content queue import out.csv")["existing"],
        7
    );
    to.write("out.csv", &csv)
        .json("content queue import out.csv");
    for field in ["body", "scheduled_at", "metadata"] {
        assert_eq!(column(&to.posts(), field), column(&from.posts(), field));
    }
}

#[test]
fn only_rows_that_are_meant_to_go_are_queued() {
    let home = home();
    let sheet = |rows: &[&str]| {
        rows.iter()
            .fold("channel,when,status,body\n".to_owned(), |file, row| {
                format!("{file}news,2099-03-13 09:00,{row}\n")
            })
    };
    let file = sheet(&["Draft,a", "On hold,b", "POSTED,c", "Cancelled,d", "Ready,e"]);
    assert_eq!(
        read(&home, file, ""),
        json!([["news", "2099-03-13T08:00:00Z", "e"]])
    );
    for (row, cause) in [
        ("Ask Sam,a", "`Ask Sam` is unclear"),
        ("ready,#REF!", "formula error"),
    ] {
        home.write("sheet", sheet(&[row]))
            .run("content queue import sheet")
            .failed(3, cause);
    }
}

#[test]
fn what_a_sheet_implies_is_read() {
    let home = home();
    let post = |time: &str, body: &str| json!(["news", format!("2099-{time}:00Z"), body]);
    let cases: [(&[u8], &str, Value); 9] = [
(b"Date (MM/DD/YYYY),Time UTC,text\n03/01/2099,9:00,a", "", json!([post("03-01T09:00", "a")])),
        (b"when,text\n2099-03-01 09:00,caf\xe9 \x80", "--encoding windows-1252", json!([post("03-01T08:00", "café €")])),
        (b"when,text\n01/03/2099 9:00,a\n13/03/2099 9:00,b", "", json!([post("03-01T08:00", "a"), post("03-13T08:00", "b")])),
        (b"when,text\n3/13/99 9:00,b\n3/1/99 9:00,a", "", json!([post("03-01T08:00", "a"), post("03-13T08:00", "b")])),
        (b"when;text\n72745,375;a", "", json!([post("03-01T08:00", "a")])),
        (b"date,time,text\n72745,0.375,a", "", json!([post("03-01T08:00", "a")])),
        (b"Date (ISO),Time (ET),Text (max 280)\n2099-07-01,9:00,a", "", json!([post("07-01T13:00", "a")])),
        (b"When (UTC+3),text\n2099-07-01 9:00,a", "", json!([post("07-01T06:00", "a")])),
        (
            b"text\twhen\r\n\"Hi\" she said\t2099-03-01 9:00\r\n\"a\" or \"b\"\t2099-03-01 9:01\r\n5\" nail\t2099-03-01 9:02",
            "",
            json!([post("03-01T08:00", "\"Hi\" she said"), post("03-01T08:01", "\"a\" or \"b\""), post("03-01T08:02", "5\" nail")]),
        ),
    ];
    for (file, flags, wanted) in cases {
        assert_eq!(
            read(&home, file, &format!("--channel news {flags}")),
            wanted
        );
    }
    for (file, cause) in [
        (
            "when,text\n01/03/2099 9:00,a\n13/03/2099 9:00,b\n03/14/2099 9:00,c",
            "line 4: it and line 3 have day and month in different",
        ),
        (
            "when,text\n13/03/2099 9:00,b\n03/14/2099 9:00,c\n01/03/2099 9:00,a",
            "line 4: \"01/03/2099 9:00\" could be",
        ),
        (
            "when,text\n01/03/2099 9:00,a\n2099-03-13 9:00,b",
            "--date-order",
        ),
        (
            "Time (Tokyo),text\n2099-03-01 9:00,a",
            "the zone in the header",
        ),
        (
            "Date (UTC),Time (ET),text\n2099-03-01,9:00,a",
            "the zone in the header",
        ),
        (
            "Time (IST),text\n2099-03-01 9:00,a",
            "the zone in the header",
        ),
        (
            "when,text\n2099-03-01 9:00,\"open\n2099-03-02 9:00,a \"b\" c",
            "does not enclose it",
        ),
    ] {
        home.write("sheet", file)
            .run("content queue import sheet --channel news")
            .failed(3, cause);
    }
}

#[test]
fn a_merged_cell_holds_for_each_of_its_rows_and_a_link_is_kept() {
    let (mut book, plain) = (Workbook::new(), Format::new());
    let sheet = book
        .add_worksheet()
        .write_row(0, 0, ["Date", "Time", "Text", "Notes"])
        .unwrap();
    sheet.merge_range(1, 0, 3, 0, "2099-03-01", &plain).unwrap();
    sheet
        .write(1, 1, "9:00")
        .unwrap()
        .write_url_with_text(1, 2, "https://example.com/a#b", "Read this")
        .unwrap();
    sheet
        .merge_range(2, 1, 3, 1, "10:00", &plain)
        .unwrap()
        .merge_range(2, 2, 3, 2, "once", &plain)
        .unwrap()
        .write(3, 3, "a note")
        .unwrap();
    sheet
        .write_row(4, 0, ["2099-03-02", "9:00"])
        .unwrap()
        .write_url(4, 2, "https://example.com/")
        .unwrap();
    let formula = rust_xlsxwriter::Formula::new(r#"=HYPERLINK("https://example.com/f","More")"#)
        .set_result("More");
    sheet
        .write_row(5, 0, ["2099-03-03", "9:00"])
        .unwrap()
        .write(5, 2, formula)
        .unwrap();
    let wanted = json!([
        [
            "news",
            "2099-03-01T08:00:00Z",
            "Read this\nhttps://example.com/a#b"
        ],
        ["news", "2099-03-01T09:00:00Z", "once"],
        ["news", "2099-03-02T08:00:00Z", "https://example.com/"],
        [
            "news",
            "2099-03-03T08:00:00Z",
            "More\nhttps://example.com/f"
        ],
    ]);
    assert_eq!(
        read(&home(), book.save_to_buffer().unwrap(), "--channel news"),
        wanted
    );
}
