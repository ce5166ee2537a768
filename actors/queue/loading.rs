//! Loading chosen posts within the process's memory budget, with each file held once.

use std::collections::HashMap;

use bytes::Bytes;

use super::drivers::StoreResult;
use super::store::{Loaded, Tx};
use crate::model::delivery::budget;

/// How much one round loads, so that it holds up other writes only briefly.
const ROUND_BYTES: usize = 32 << 20;

/// The files of the posts that are being sent, by digest.
#[derive(Default)]
pub struct Files(HashMap<String, Bytes>);

impl Files {
    /// Lets go of the files that no post uses any more.
    pub fn forget_unused(&mut self) {
        self.0.retain(|_, bytes| !bytes.is_unique());
    }

    fn bytes(&self) -> usize {
        self.0.values().map(Bytes::len).sum()
    }
}

/// Only a post's first message carries its files.
fn needs_files(post: &Loaded) -> bool {
    post.claim.progress.parts_sent == 0 && !post.claim.is_retraction()
}

/// The loading of one round.
pub struct Loader<'a> {
    files: &'a mut Files,
    in_use: usize,
    loaded_this_round: usize,
    /// A post was left for the next round, though there may be memory for it.
    pub has_left_some: bool,
}

impl<'a> Loader<'a> {
    /// The posts that are being sent take `content_bytes`, apart from their `files`.
    pub fn new(files: &'a mut Files, content_bytes: usize) -> Self {
        Self {
            in_use: content_bytes + files.bytes(),
            files,
            loaded_this_round: 0,
            has_left_some: false,
        }
    }

    /// The bytes that must still be read from the store to send `post`.
    fn missing_bytes(&self, post: &Loaded) -> usize {
        if post.size.is_large() {
            return post.size.stored();
        }
        if !needs_files(post) {
            return 0;
        }
        let files = &post.claim.content.details.attachments;
        files
            .iter()
            .filter(|file| !self.files.0.contains_key(&file.digest))
            .map(|file| file.size)
            .sum()
    }

    /// Whether there is memory for `post` in a lane that holds `in_lane` bytes already.
    pub fn has_room_for(&mut self, post: &Loaded, in_lane: usize) -> bool {
        let missing = self.missing_bytes(post);
        if missing == 0 {
            return true;
        }
        if !budget::may_load(missing, in_lane, self.in_use) {
            return false;
        }
        if self.loaded_this_round >= ROUND_BYTES {
            self.has_left_some = true;
            return false;
        }
        true
    }

    /// Reads the rest of `post`.
    pub fn complete(&mut self, tx: &mut Tx<'_>, post: &mut Loaded) -> StoreResult<Cost> {
        let mut cost = Cost::default();
        if post.size.is_large() {
            tx.load_large_claim(post)?;
            cost.content = budget::cost_of_sending(&post.claim.content, post.size.details);
            self.loaded_this_round += post.size.stored();
        }
        if needs_files(post) {
            cost.new_files = self.attach_files(tx, post)?;
        }
        self.loaded_this_round += cost.new_files;
        self.in_use += cost.content + cost.new_files;
        Ok(cost)
    }

    /// Gives the attachments of `post` their bytes, and returns how many bytes had to be read for that.
    fn attach_files(&mut self, tx: &mut Tx<'_>, post: &mut Loaded) -> StoreResult<usize> {
        let mut read = 0;
        for file in &mut post.claim.content.details.attachments {
            if !self.files.0.contains_key(&file.digest) {
                let Some(bytes) = tx.load_file(&file.digest)? else {
                    post.flaw = Some(format!(
                        "its attachment {:?} is missing from the store",
                        file.name
                    ));
                    break;
                };
                read += bytes.len();
                self.files.0.insert(file.digest.clone(), bytes);
            }
            file.bytes = self.files.0.get(&file.digest).cloned();
        }
        Ok(read)
    }
}

/// The memory that one claim takes.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub content: usize,
    /// The bytes of the files that no earlier claim had loaded.
    pub new_files: usize,
}

impl Cost {
    pub fn total(self) -> usize {
        self.content + self.new_files
    }
}
