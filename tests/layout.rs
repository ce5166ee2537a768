//! Imports point one way: from the front ends to the service, to the actors, and to the model.

use std::path::{Path, PathBuf};

/// Each top-level module of the library, with the others that it may import.
const ALLOWED: &[(&str, &[&str])] = &[
    ("model", &[]),
    ("host", &["model"]),
    ("import", &["model"]),
    ("markdown", &["model"]),
    ("metrics", &["model"]),
    ("outbound", &["model"]),
    ("sandbox", &["model"]),
    ("go_template", &["markdown", "sandbox", "model"]),
    ("messages", &["import", "outbound", "model"]),
    ("scheduler", &["messages", "model"]),
    (
        "queue",
        &["messages", "host", "import", "outbound", "model"],
    ),
    (
        "publisher",
        &[
            "messages", "markdown", "metrics", "outbound", "sandbox", "model",
        ],
    ),
    (
        "dag",
        &[
            "messages", "host", "markdown", "metrics", "outbound", "sandbox", "model",
        ],
    ),
];

fn source_files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.with_extension("rs")];
    }
    let mut files = Vec::new();
    for entry in path.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() || path.extension().is_some_and(|extension| extension == "rs") {
            files.extend(source_files(&path));
        }
    }
    files
}

/// The lines under `path` that have any of these `texts`, apart from comments.
fn lines_with(path: &str, texts: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    for file in source_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path)) {
        for line in std::fs::read_to_string(&file).unwrap().lines() {
            let is_comment = line.trim_start().starts_with("//");
            if !is_comment && texts.iter().any(|text| line.contains(text)) {
                found.push(format!("{}: {}", file.display(), line.trim()));
            }
        }
    }
    found
}

#[test]
fn no_module_imports_one_above_it_or_another_actor() {
    let modules = ALLOWED.iter().map(|(module, _)| *module).chain(["service"]);
    for (module, allowed) in ALLOWED {
        let forbidden: Vec<String> = modules
            .clone()
            .filter(|other| other != module && !allowed.contains(other))
            .map(|other| format!("crate::{other}"))
            .collect();
        assert_eq!(lines_with(&format!("actors/{module}"), &forbidden), [""; 0]);
    }
}

#[test]
fn the_model_reads_no_file_and_knows_no_front_end() {
    let texts = ["std::fs", "std::env", "std::net::Tcp", "clap", "axum"].map(String::from);
    assert_eq!(lines_with("actors/model", &texts), [""; 0]);
}

#[test]
fn the_front_ends_send_no_message_to_an_actor() {
    let texts = [
        "ak::messages",
        "dag::messages",
        "do_send(",
        ".queue.",
        ".registry.",
        ".scheduler.",
        ".publisher.",
    ];
    assert_eq!(lines_with("src", &texts.map(String::from)), [""; 0]);
}
