//! The store's statements and values as PostgreSQL wants them.

use bytes::BytesMut;
use tokio_postgres::Row;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use crate::model::error::StoreError;
use crate::queue::drivers::{Cells, Outcome, Param};

pub fn migration(sql: &str) -> String {
    let sql = sql
        .replace("INTEGER", "BIGINT")
        .replace("BLOB", "BYTEA")
        .replace(") STRICT, WITHOUT ROWID", ")")
        .replace(") STRICT", ")");
    sql.replace("/* postgres:", "").replace("*/", "")
}

pub fn statement(sql: &str) -> String {
    sql.replace("IN LIST(", "= ANY(").replace('?', "$")
}

/// The statement that does for `width` arrays what `sql` does for one row of values.
pub fn for_many_rows(sql: &str, width: usize) -> String {
    let list = |prefix: &str| (1..=width).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>().join(", ");
    let (rows, sql) = (format!("unnest({}) AS r({})", list("?"), list("c")), sql.replace('?', "r.c"));
    match (
        sql.split_once("VALUES (").and_then(|(head, rest)| Some((head, rest.split_once(')')?))),
        sql.rsplit_once("WHERE"),
    ) {
        (Some((head, (values, tail))), _) => format!("{head} SELECT {values} FROM {rows} {tail}"),
        (_, Some((head, condition))) if head.starts_with("DELETE") => format!("{head} USING {rows} WHERE {condition}"),
        (_, Some((head, condition))) => format!("{head} FROM {rows} WHERE {condition}"),
        (None, None) => sql,
    }
}

/// A parameter that outlives its caller, because writes are sent later and together.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Int(i64),
    Text(String),
    Blob(Vec<u8>),
    List(Vec<Value>, Type),
}

impl From<&Param<'_>> for Value {
    fn from(param: &Param<'_>) -> Self {
        // PostgreSQL's text cannot hold NUL. Posts with one are refused, so this only meets diagnostics.
        let text = |text: &str| Self::Text(text.replace('\0', "\u{fffd}"));
        match *param {
            Param::Null => Self::Null,
            Param::Int(n) => Self::Int(n),
            Param::Text(value) => text(value),
            Param::Blob(bytes) => Self::Blob(bytes.to_vec()),
            Param::Ints(list) => Self::List(list.iter().copied().map(Self::Int).collect(), Type::INT8_ARRAY),
            Param::Texts(list) => Self::List(list.iter().map(|value| text(value)).collect(), Type::TEXT_ARRAY),
        }
    }
}

impl Value {
    /// The server works out the type of a NULL from its place.
    pub fn declared_type(&self) -> Type {
        match self {
            Self::Null => Type::UNKNOWN,
            Self::Int(_) => Type::INT8,
            Self::Text(_) => Type::TEXT,
            Self::Blob(_) => Type::BYTEA,
            Self::List(_, kind) => kind.clone(),
        }
    }

    pub fn column(values: Vec<Self>, of: &Type) -> Self {
        Self::List(
            values,
            match *of {
                Type::INT8 => Type::INT8_ARRAY,
                Type::BYTEA => Type::BYTEA_ARRAY,
                _ => Type::TEXT_ARRAY,
            },
        )
    }
}

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(n) => n.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Blob(bytes) => bytes.to_sql_checked(kind, out),
            Self::List(values, _) => values.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl Cells for Row {
    fn width(&self) -> usize {
        self.len()
    }

    fn cell(&self, index: usize) -> Outcome<Param<'_>> {
        let cell = match self.columns().get(index).map(|column| column.type_()) {
            Some(&Type::INT8) => self.try_get::<_, Option<i64>>(index).map(Param::from),
            Some(&Type::BYTEA) => self.try_get::<_, Option<&[u8]>>(index).map(Param::from),
            _ => self.try_get::<_, Option<&str>>(index).map(Param::from),
        };
        cell.map_err(|error| StoreError::Unreadable(error.to_string()))
    }
}
