//! The sheets that other schedulers ask for, and the rows and columns that an import leaves out.

use rust_xlsxwriter::Workbook;
use serde_json::{Value, json};

use super::{home, read};

const TIME: &str = "2099-03-14T13:30:00Z";

fn one_post(body: &str) -> Value {
    json!([["news", TIME, body]])
}

#[test]
fn the_bulk_layouts_of_other_schedulers_need_only_a_channel() {
    let home = home();
    let pictures = "https://example.com/w_1,h_2/a.png\nhttps://example.com/b.png";
    for (sheet, body) in [
        (
            "Text,Image URL,Tags,Posting Time\n\"Tea, cake\",https://example.com/a.png,food,2099-03-14 14:30\n",
            "Tea, cake\nhttps://example.com/a.png".to_owned(),
        ),
        (
            "Date - Intl. format or prompt,Text,Link(s) - Separated by comma for FB carousels,Media URL(s) - Separated by comma\n\
             2099/03/14 14:30,Tea,https://example.com/menu,\"https://example.com/w_1,h_2/a.png,https://example.com/b.png\"\n",
            format!("Tea\nhttps://example.com/menu\n{pictures}"),
        ),
        (
            "text,link,imageUrls,gifUrls,videoUrls,postAtSpecificTime (YYYY-MM-DD HH:mm:ss)\n\
             Tea,,\"https://example.com/w_1,h_2/a.png, https://example.com/b.png\",,,2099-03-14 14:30:00\n",
            format!("Tea\n{pictures}"),
        ),
        (
            "Text,Date,Time,Draft,Facebook,Picture Url 1,Picture Url 2\n\
             Tea,2099-03-14,14:30:00,FALSE,TRUE,\"https://example.com/w_1,h_2/a.png\",https://example.com/b.png\n\
             Not yet,2099-03-15,14:30:00,TRUE,TRUE,,\n",
            format!("Tea\n{pictures}"),
        ),
        (
            "14/03/2099 14:30,Tea,https://example.com/menu\n",
            "Tea\nhttps://example.com/menu".to_owned(),
        ),
        (
            "03/14/2099 14:30;See https://example.com/menu.;https://example.com/menu\n",
            "See https://example.com/menu.".to_owned(),
        ),
    ] {
        assert_eq!(
            read(&home, sheet, "--channel news"),
            one_post(&body),
            "{sheet}"
        );
    }
}

#[test]
fn a_file_without_a_header_is_read_only_if_all_its_rows_fit_or_its_columns_are_given() {
    let home = home();
    let many = "14/03/2099 14:30,Tea\n".repeat(120);
    assert_eq!(
        read(&home, many, "--channel news")
            .as_array()
            .unwrap()
            .len(),
        120
    );
    let below_a_title = "2027-01-04 10:00,Exported by Ann\nwhen,text\n2099-03-14 14:30,Tea\n";
    assert_eq!(
        read(&home, below_a_title, "--channel news"),
        one_post("Tea")
    );

    let other_order = "Tea,mine,2099-03-14 14:30\n";
    assert_eq!(
        read(
            &home,
            other_order,
            "--channel news --columns body,,scheduled_at"
        ),
        one_post("Tea")
    );
    home.run("content queue import sheet --channel news")
        .failed(3, "hint: give --columns");
    home.write(
        "sheet",
        "Wortlaut,Bild,Zeit\n\"a, b, c, d\",,2099-03-14 14:30\n",
    )
    .run("content queue import sheet")
    .failed(3, "The widest row is: Wortlaut, Bild, Zeit");
}

#[test]
fn filled_columns_that_are_not_used_are_named() {
    let home = home();
    let sheet =
        "Text,When,Owner,Empty,Link,Video,Photo\nTea,2099-03-14 14:30,Ann,,see the wiki,yes,\n";
    let import = |flags: &str| {
        home.write("sheet", sheet)
            .run(&format!(
                "content queue import sheet --channel news --dry-run {flags}"
            ))
            .succeeded()
    };
    assert!(
        import("")
            .stderr
            .contains("passed over: Owner, Link, Video;")
    );
    assert_eq!(
        import("--ignore owner --ignore Link --ignore VIDEO").stderr,
        ""
    );

    let internal = "Text,When,Link\nTea,2099-03-14 14:30,https://example.com/design\n";
    assert_eq!(
        read(&home, internal, "--channel news --ignore link"),
        one_post("Tea")
    );
    let json = r#"{"body": "Tea", "at": "2099-03-14 14:30", "draft": false, "tags": ["a"]} {"body": "No", "draft": true}"#;
    let report = home
        .write("sheet", json)
        .json("content queue import sheet --channel news --dry-run");
    assert_eq!(
        json!([report["added"], report["skipped"], report["passed_over"]]),
        json!([1, 1, ["tags"]])
    );
    home.write("sheet", "Text,When,Draft\nTea,2099-03-14 14:30,maybe\n")
        .run("content queue import sheet --channel news")
        .failed(3, "hint: give --ignore draft");
}

#[test]
fn hidden_rows_are_skipped_and_counted() {
    let mut book = Workbook::new();
    book.add_worksheet()
        .write(0, 0, "Notes")
        .unwrap()
        .set_row_hidden(1)
        .unwrap();
    let sheet = book.add_worksheet().set_name("March & April").unwrap();
    sheet.write_row(0, 0, ["When", "Text"]).unwrap();
    for (row, text) in [(1, "Tea"), (2, "Filtered out")] {
        sheet.write_row(row, 0, ["2099-03-14 14:30", text]).unwrap();
    }
    sheet.set_row_hidden(2).unwrap().set_row_hidden(9).unwrap();

    let home = home();
    assert_eq!(
        read(&home, book.save_to_buffer().unwrap(), "--channel news"),
        one_post("Tea")
    );
    let report = home.json("content queue import sheet --channel news");
    assert_eq!(
        [&report["added"], &report["skipped"], &report["hidden"]],
        [1, 1, 1]
    );
}

#[test]
fn a_formula_in_a_link_column_gives_its_url_and_a_flat_row_is_hidden() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write_row(0, 0, ["When", "Text", "Link"]).unwrap();
    sheet.write_row(1, 0, ["2099-03-14 14:30", "Tea"]).unwrap();
    let formula = rust_xlsxwriter::Formula::new(r#"=HYPERLINK("https://example.com/f","Open")"#);
    sheet.write(1, 2, formula.set_result("Open")).unwrap();
    sheet.write_row(2, 0, ["2099-03-14 14:30", "Flat"]).unwrap();
    sheet.set_row_height(2, 30).unwrap();

    // The writer marks a row of height 0 as hidden too, so the height is changed afterwards.
    let saved = std::io::Cursor::new(book.save_to_buffer().unwrap());
    let mut parts = zip::ZipArchive::new(saved).unwrap();
    let mut flat = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for index in 0..parts.len() {
        let mut part = parts.by_index(index).unwrap();
        let text = std::io::read_to_string(&mut part)
            .unwrap()
            .replace(r#"ht="30""#, r#"ht="0""#);
        flat.start_file(
            part.name().unwrap(),
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
        std::io::Write::write_all(&mut flat, text.as_bytes()).unwrap();
    }
    assert_eq!(
        read(
            &home(),
            flat.finish().unwrap().into_inner(),
            "--channel news"
        ),
        one_post("Tea\nhttps://example.com/f")
    );
}
