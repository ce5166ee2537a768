//! Values on their way into statements and out of rows. Every column is an integer, text or bytes.

use jiff::Timestamp;

use super::StoreResult;
use crate::model::delivery::lane::LaneId;
use crate::model::error::StoreError;
use crate::model::job::{JobId, JobStatus, NodeStatus};
use crate::model::owner::OwnerId;
use crate::model::post::{Outcome, PostId};
use crate::model::secret::SecretUrl;
use crate::model::time::clock::from_micros;

#[derive(Clone, Copy, Debug, serde::Serialize)]
#[serde(untagged)]
pub enum Param<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Blob(&'a [u8]),
    Ints(&'a [i64]),
    Texts(&'a [String]),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::queue::drivers::Param::from($value)),*] };
}
pub(crate) use params;

macro_rules! into_param {
    ($($value:ident: $type:ty => $param:expr),* $(,)?) => {$(
        impl<'a> From<$type> for Param<'a> {
            fn from($value: $type) -> Self {
                $param
            }
        }
    )*};
}

into_param! {
    n: i64 => Self::Int(n),
    n: u32 => Self::Int(n.into()),
    n: u16 => Self::Int(n.into()),
    n: u64 => Self::Int(n.try_into().unwrap_or(i64::MAX)),
    id: &'a JobId => Self::Text(&id.0),
    n: usize => Self::Int(n.try_into().unwrap_or(i64::MAX)),
    status: JobStatus => Self::Int(status as i64),
    status: NodeStatus => Self::Int(status as i64),
    outcome: Outcome => Self::Int(outcome as i64),
    flag: bool => Self::Int(flag.into()),
    time: Timestamp => Self::Int(time.as_microsecond()),
    id: LaneId => Self::Int(id.0),
    id: OwnerId => Self::Int(id.0),
    id: &'a PostId => Self::Text(&id.0),
    text: &'a str => Self::Text(text),
    text: &'a String => Self::Text(text),
    bytes: &'a [u8] => Self::Blob(bytes),
    list: &'a [i64] => Self::Ints(list),
    list: &'a [String] => Self::Texts(list),
}

impl<'a, T: Into<Param<'a>>> From<Option<T>> for Param<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// One row, as its driver has it. A cell is never a list.
pub trait Cells {
    fn width(&self) -> usize;
    fn cell(&self, index: usize) -> StoreResult<Param<'_>>;
}

/// A row's columns, taken from left to right.
pub struct Columns<'a> {
    row: &'a dyn Cells,
    next: usize,
}

impl<'a> Columns<'a> {
    pub fn new(row: &'a dyn Cells) -> Self {
        Self { row, next: 0 }
    }

    pub fn take<T: Cell<'a>>(&mut self) -> StoreResult<T> {
        let index = self.next;
        self.next += 1;
        T::read(self.row.cell(index)?).ok_or_else(|| {
            let wanted = std::any::type_name::<T>();
            StoreError::Unreadable(format!("column {} is no {wanted}", index + 1))
        })
    }

    pub fn all(&self) -> StoreResult<Vec<Param<'a>>> {
        (0..self.row.width())
            .map(|index| self.row.cell(index))
            .collect()
    }

    /// A JSON column, where NULL stands for the default.
    pub fn json<T: serde::de::DeserializeOwned + Default>(&mut self) -> StoreResult<T> {
        let Some(json) = self.take::<Option<&str>>()? else {
            return Ok(T::default());
        };
        serde_json::from_str(json).map_err(|error| StoreError::Unreadable(error.to_string()))
    }
}

/// A type that a column can be read as.
pub trait Cell<'a>: Sized {
    fn read(value: Param<'a>) -> Option<Self>;
}

macro_rules! from_cell {
    ($($variant:ident($value:ident) => $type:ty: $read:expr),* $(,)?) => {$(
        impl<'a> Cell<'a> for $type {
            fn read(value: Param<'a>) -> Option<Self> {
                if let Param::$variant($value) = value { $read } else { None }
            }
        }
    )*};
}

from_cell! {
    Int(n) => i64: Some(n),
    Int(n) => u64: n.try_into().ok(),
    Int(n) => usize: n.try_into().ok(),
    Int(n) => u32: n.try_into().ok(),
    Int(n) => u16: n.try_into().ok(),
    Int(n) => bool: Some(n != 0),
    Int(n) => Timestamp: Some(from_micros(n)),
    Int(n) => LaneId: Some(LaneId(n)),
    Int(n) => OwnerId: Some(OwnerId(n)),
    Int(n) => Outcome: Outcome::from_repr(n),
    Text(text) => &'a str: Some(text),
    Int(n) => JobStatus: JobStatus::from_repr(n),
    Int(n) => NodeStatus: NodeStatus::from_repr(n),
    Text(text) => JobId: Some(JobId(text.into())),
    Blob(bytes) => bytes::Bytes: Some(bytes::Bytes::copy_from_slice(bytes)),
    Text(text) => String: Some(text.to_owned()),
    Text(text) => PostId: Some(PostId(text.to_owned())),
    Text(text) => SecretUrl: SecretUrl::parse(text).ok(),
}

impl<'a, T: Cell<'a>> Cell<'a> for Option<T> {
    fn read(value: Param<'a>) -> Option<Self> {
        if let Param::Null = value {
            Some(None)
        } else {
            T::read(value).map(Some)
        }
    }
}
