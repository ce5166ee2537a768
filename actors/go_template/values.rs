//! Making the values that a Go template prints literal text in its Markdown.

use gotmpl::parse::{CommandNode, Expr, ListNode, Node, PipeNode};
use gotmpl::{Template, Value};

use crate::markdown;

/// The function that marks a value as Markdown.
const MARKDOWN: &str = "markdown";
const LITERAL: &str = "literal";

pub fn add_functions(template: Template) -> Template {
    template
        .func(MARKDOWN, |arguments| {
            Ok(arguments.last().cloned().unwrap_or(Value::Nil))
        })
        .func(LITERAL, |arguments| {
            Ok(arguments.last().map_or(Value::Nil, literal))
        })
}

fn literal(value: &Value) -> Value {
    match value {
        Value::Nil | Value::Bool(_) | Value::Int(_) | Value::Uint(_) | Value::Float(_) => {
            value.clone()
        }
        _ => Value::String(markdown::literal(&value.to_string()).into()),
    }
}

/// `template` with a call of `literal` in each action that prints a value, unless that value is the whole body.
pub fn make_literal(mut template: Template) -> Template {
    if template.lookup(template.name()).is_some_and(is_one_action) {
        return template;
    }
    let names: Vec<String> = template
        .templates()
        .into_iter()
        .map(str::to_owned)
        .collect();
    for name in names {
        if let Some(mut tree) = template.lookup(&name).cloned() {
            rewrite(&mut tree);
            template = template.add_parse_tree(&name, tree);
        }
    }
    template
}

fn is_one_action(tree: &ListNode) -> bool {
    let is_blank = |node: &&Node| matches!(node, Node::Text(text) if text.text.trim().is_empty());
    let nodes: Vec<&Node> = tree.nodes.iter().filter(|node| !is_blank(node)).collect();
    matches!(nodes[..], [Node::Action(action)] if !is_markdown_format(&action.pipe))
}

fn rewrite(list: &mut ListNode) {
    for node in &mut list.nodes {
        match node {
            Node::Action(action) if action.pipe.decl.is_empty() => rewrite_pipe(&mut action.pipe),
            Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                rewrite(&mut branch.body);
                if let Some(otherwise) = &mut branch.else_body {
                    rewrite(otherwise);
                }
            }
            Node::List(inner) => rewrite(inner),
            _ => {}
        }
    }
}

fn rewrite_pipe(pipe: &mut PipeNode) {
    if is_markdown_format(pipe) {
        // The format is the template's own text, and only what goes into it is a value.
        for argument in &mut pipe.commands[0].args[2..] {
            *argument = through_literal(argument.clone());
        }
        return;
    }
    match pipe.commands.last().map(|command| &command.args[..]) {
        Some([Expr::Identifier(_, name), ..]) if name == MARKDOWN => {}
        Some([Expr::String(..)]) => {}
        _ => pipe.commands.push(CommandNode {
            pos: pipe.pos,
            args: vec![Expr::Identifier(pipe.pos, LITERAL.into())],
        }),
    }
}

/// Whether `pipe` is a `printf` whose format has marks of its own, as in `printf "**%s**" .name`.
fn is_markdown_format(pipe: &PipeNode) -> bool {
    match &pipe.commands[..] {
        [only] if let [Expr::Identifier(_, name), Expr::String(_, format), ..] = &only.args[..] => {
            name == "printf" && markdown::literal(format) != **format
        }
        _ => false,
    }
}

fn through_literal(argument: Expr) -> Expr {
    let pos = argument.pos();
    let call = CommandNode {
        pos,
        args: vec![Expr::Identifier(pos, LITERAL.into()), argument],
    };
    let pipe = PipeNode {
        pos,
        decl: Vec::new(),
        commands: vec![call],
        is_assign: false,
    };
    Expr::Pipe(pos, pipe)
}
