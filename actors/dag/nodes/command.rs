//! `command` and `shell`: a program's standard output.

use indexmap::IndexMap;
use serde::Deserialize;

use super::{AttemptResult, NodeKind, PLAIN};
use crate::dag::attempt::Failure;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::dag::{budget, process, template};
use crate::model::json::Json;

const ENV: Field = optional(
    "env",
    Shape::Map(&Shape::Text),
    "More environment variables",
);
const STDIN: Field = optional("stdin", Shape::Text, "Its standard input");
const DIR: Field = optional(
    "dir",
    Shape::Text,
    "Where it runs. Default: the DAG file's folder",
);
const PARSE: Field = optional(
    "parse",
    Shape::Word(&["json", "lines"]),
    "Turns the output into a value or a list",
);

const PROGRAM: NodeKind = NodeKind {
    category: "process",
    stops_at_once: true,
    needs: |_, dag, _| match &dag.spec().folder {
        folder if folder.is_dir() => Ok(()),
        folder => Err(format!(
            "its folder {} is not on this machine",
            folder.display()
        )),
    },
    run: |node, task| Box::pin(run(node, task)),
    ..PLAIN
};

pub static COMMAND: NodeKind = NodeKind {
    name: "command",
    fields: &[
        required(
            "command",
            Shape::List(&Shape::Text),
            "A program and its arguments, with no shell",
        ),
        ENV,
        STDIN,
        DIR,
        PARSE,
    ],
    check: |words| {
        if words[0].is_null() {
            Err("`command` needs a program".into())
        } else {
            Ok(())
        }
    },
    ..PROGRAM
};

pub static SHELL: NodeKind = NodeKind {
    name: "shell",
    fields: &[
        required(
            "shell",
            Shape::Literal,
            "A script for /bin/sh. It is never templated: use `env`",
        ),
        ENV,
        STDIN,
        DIR,
        PARSE,
    ],
    check: |script| match template::variable_in(script.as_str().unwrap_or_default()) {
        Some(variable) => Err(format!(
            "a `shell` script is not a template, so it cannot read `{variable}`; \
             pass the value in `env`, as in env: {{ NAME: \"{{{{ … }}}}\" }}, and write \"$NAME\" in the script"
        )),
        None => Ok(()),
    },
    ..PROGRAM
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Program {
    command: Vec<String>,
    shell: Option<String>,
    env: IndexMap<String, String>,
    stdin: Option<String>,
    dir: String,
    parse: String,
}

async fn run(node: Json, task: &Task) -> AttemptResult {
    let Program {
        command: words,
        shell,
        env,
        stdin,
        dir,
        parse,
    } = node.read().map_err(Failure::permanent)?;
    let name = if shell.is_some() {
        "the script".to_owned()
    } else {
        words.first().cloned().unwrap_or_default()
    };
    let words = shell.map_or(words, |script| vec!["/bin/sh".into(), "-c".into(), script]);
    let (program, arguments) = words
        .split_first()
        .ok_or_else(|| Failure::permanent("`command` needs a program"))?;
    let dir = task.dag.spec().folder.join(dir);
    if !dir.is_dir() {
        return Err(Failure::new(format!(
            "its folder {} does not exist",
            dir.display()
        )));
    }
    let mut command = process::command(program, task).await?;
    command.args(arguments).envs(env).current_dir(dir);
    let output = process::run(command, stdin, task).await?;
    if !output.status.success() {
        return Err(output.failure(&name));
    }
    let result = budget::off_thread_if_large(output.stdout.len(), move || {
        read_output(&output.stdout, &parse)
    });
    Ok(result.await?.into())
}

fn read_output(stdout: &[u8], parse: &str) -> Result<Json, Failure> {
    let text = str::from_utf8(stdout).map_err(|_| {
        Failure::new("the output is not UTF-8; pass it through `iconv` or `base64`")
    })?;
    match parse {
        "json" => Json::parse(text)
            .map_err(|error| Failure::new(format!("the output is not JSON: {error}"))),
        "lines" => Ok(Json::of(&Lines(text))),
        _ => Ok(Json::of(
            &text
                .strip_suffix("\r\n")
                .or(text.strip_suffix('\n'))
                .unwrap_or(text),
        )),
    }
}

/// A text as the list of its lines, of which there may be millions.
struct Lines<'a>(&'a str);

impl serde::Serialize for Lines<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.lines())
    }
}
