//! Which rows of a sheet are hidden, by hand, by a filter or by a height of 0. The workbook parser does not say.

use std::collections::HashSet;
use std::io::{self, BufReader, Cursor};

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// The numbers, from 1, of the hidden rows of `sheet`.
pub fn find(workbook: &[u8], sheet: &str) -> io::Result<HashSet<usize>> {
    let mut archive = ZipArchive::new(Cursor::new(workbook))?;
    let part = part_of_sheet(&mut archive, sheet)?;
    let mut hidden = HashSet::new();
    let mut number = 0;
    each_element(&mut archive, &part, "row", |row| {
        // A row need not state its number if it follows the one before.
        let stated = attribute(row, "r").and_then(|text| text.parse().ok());
        number = stated.unwrap_or(number + 1);
        let is_marked = matches!(attribute(row, "hidden").as_deref(), Some("1" | "true"));
        let height = attribute(row, "ht").and_then(|text| text.parse::<f64>().ok());
        if is_marked || height == Some(0.0) {
            hidden.insert(number);
        }
    })?;
    Ok(hidden)
}

/// The name of the file in the archive that holds `sheet`.
fn part_of_sheet(archive: &mut Archive<'_>, sheet: &str) -> io::Result<String> {
    let mut relationship = None;
    each_element(archive, "xl/workbook.xml", "sheet", |element| {
        if attribute(element, "name").as_deref() == Some(sheet) {
            relationship = attribute(element, "id");
        }
    })?;
    let mut target = None;
    each_element(
        archive,
        "xl/_rels/workbook.xml.rels",
        "Relationship",
        |element| {
            if attribute(element, "Id") == relationship {
                target = attribute(element, "Target");
            }
        },
    )?;
    let target = target.ok_or_else(|| io::Error::other("its sheet cannot be found"))?;
    Ok(match target.strip_prefix('/') {
        Some(from_the_root) => from_the_root.to_owned(),
        None => format!("xl/{target}"),
    })
}

fn each_element(
    archive: &mut Archive<'_>,
    part: &str,
    name: &str,
    mut each: impl FnMut(&BytesStart<'_>),
) -> io::Result<()> {
    let mut xml = Reader::from_reader(BufReader::new(archive.by_name(part)?));
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer).map_err(io::Error::other)? {
            Event::Start(element) | Event::Empty(element)
                if element.local_name().as_ref() == name =>
            {
                each(&element)
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    let mut attributes = element.attributes().flatten();
    let found = attributes.find(|attribute| attribute.key.local_name().as_ref() == name)?;
    let value = found
        .normalized_value(quick_xml::XmlVersion::Implicit1_0)
        .ok()?;
    Some(value.into_owned())
}
