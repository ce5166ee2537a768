//! Writes that are put off until the next query or the commit, so that many rows can share one statement.

use super::Param;

/// A parameter that outlives its caller.
enum OwnedParam {
    Null,
    Int(i64),
    Text(String),
    Blob(Vec<u8>),
    Ints(Vec<i64>),
    Texts(Vec<String>),
}

impl OwnedParam {
    fn new(param: Param<'_>) -> Self {
        match param {
            Param::Null => Self::Null,
            Param::Int(n) => Self::Int(n),
            Param::Text(text) => Self::Text(text.to_owned()),
            Param::Blob(bytes) => Self::Blob(bytes.to_vec()),
            Param::Ints(list) => Self::Ints(list.to_vec()),
            Param::Texts(list) => Self::Texts(list.to_vec()),
        }
    }

    fn as_param(&self) -> Param<'_> {
        match self {
            Self::Null => Param::Null,
            Self::Int(n) => Param::Int(*n),
            Self::Text(text) => Param::Text(text),
            Self::Blob(bytes) => Param::Blob(bytes),
            Self::Ints(list) => Param::Ints(list),
            Self::Texts(list) => Param::Texts(list),
        }
    }

    /// About how much memory the parameter takes.
    fn bytes(&self) -> usize {
        let on_heap = match self {
            Self::Null | Self::Int(_) => 0,
            Self::Text(text) => text.len(),
            Self::Blob(bytes) => bytes.len(),
            Self::Ints(list) => size_of_val(list.as_slice()),
            Self::Texts(list) => size_of_val(list.as_slice()),
        };
        size_of::<Self>() + on_heap
    }
}

/// One statement, with the parameters of all its rows.
pub struct Group {
    pub sql: String,
    /// How many parameters one row has.
    pub width: usize,
    values: Vec<OwnedParam>,
}

#[derive(Default)]
pub struct Batch {
    /// The statements, in the order in which they must run. Those from `open_from` on may still gain rows.
    groups: Vec<Group>,
    open_from: usize,
    pub bytes: usize,
}

impl Batch {
    /// Adds a statement that runs after all before it, and before all after it.
    pub fn add_alone(&mut self, sql: &str, params: &[Param<'_>]) {
        self.open_from = self.groups.len();
        self.add_row(sql, params);
        self.open_from += 1;
    }

    /// Adds a row to the open group that has the same statement, or starts a new group.
    pub fn add_row(&mut self, sql: &str, params: &[Param<'_>]) {
        let open = self.groups[self.open_from..]
            .iter()
            .position(|group| group.sql == sql);
        let index = match open {
            Some(offset) => self.open_from + offset,
            None => {
                self.groups.push(Group {
                    sql: sql.to_owned(),
                    width: params.len(),
                    values: Vec::with_capacity(params.len()),
                });
                self.groups.len() - 1
            }
        };
        for param in params {
            let value = OwnedParam::new(*param);
            self.bytes += value.bytes();
            self.groups[index].values.push(value);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn take(&mut self) -> Vec<Group> {
        std::mem::take(self).groups
    }
}

impl Group {
    pub fn is_one_row(&self) -> bool {
        self.values.len() == self.width
    }

    /// The parameters of one row after another.
    pub fn params(&self) -> Vec<Param<'_>> {
        self.values.iter().map(OwnedParam::as_param).collect()
    }
}
