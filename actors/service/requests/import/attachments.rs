//! The files that a sheet attaches.

use std::path::{Component, Path};

use crate::host;
use crate::model::error::{ContentError, Error, Result};
use crate::model::post::attachment::Attachment;

/// A sheet may come from someone else, and must not be able to post any file that this user can read.
pub fn read_beside_sheet(folder: &Path, name: &str) -> Result<Attachment> {
    let refuse = |problem: String| Err(ContentError::Format(problem).into());
    if name.contains("://") {
        return refuse(
            "an attachment must be a file, or a URL that starts with http:// or https://"
                .to_owned(),
        );
    }
    let outside = || {
        refuse(format!(
            "the attachment {name:?} must be in the sheet's folder or below it"
        ))
    };
    if !Path::new(name)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return outside();
    }
    let path = folder.join(name);
    let real_path = path.canonicalize().map_err(Error::file("read", &path))?;
    if !real_path.starts_with(folder.canonicalize().map_err(Error::file("find", folder))?) {
        return outside();
    }
    if !real_path.is_file() {
        return refuse(format!("the attachment {name:?} is not a regular file"));
    }
    host::read_attachment(&path)
}
