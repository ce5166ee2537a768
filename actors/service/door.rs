//! The one way in. Every front end turns its input into a typed request, and hands that over with its caller.

use super::Service;
use crate::model::error::{Error, Result};
use crate::model::request::Reach;

/// Who makes a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caller {
    /// A command or a program on this machine. It can already do all that this process can.
    Local,
    /// Someone with the token, through the API or the dashboard. It may name no file, and its URLs reach only public
    /// addresses.
    Remote,
}

impl Caller {
    /// Which addresses this caller's URLs may lead to.
    pub fn reach(self) -> Reach {
        match self {
            Self::Local => Reach::Anywhere,
            Self::Remote => Reach::PublicOnly,
        }
    }

    /// Refuses any caller but a local one. `action` completes "only a command may".
    pub(super) fn must_be_local(self, action: &'static str) -> Result<()> {
        match self {
            Self::Local => Ok(()),
            Self::Remote => Err(Error::LocalOnly(action)),
        }
    }
}

/// Something that [`Service::call`] can be asked to do. The module [`requests`](crate::requests) has them all.
pub trait Request: Send + 'static {
    /// What the caller gets back.
    type Reply: Send;

    /// Checks the request and carries it out. Use [`Service::call`].
    #[doc(hidden)]
    fn run(self, ak: &Service, caller: Caller) -> impl Future<Output = Result<Self::Reply>> + Send;
}

impl Service {
    /// Carries out `request` for `caller`. A change is on disk when this returns.
    pub async fn call<R: Request>(&self, caller: Caller, request: R) -> Result<R::Reply> {
        request.run(self, caller).await
    }
}

/// Makes requests of messages that need no more than to be passed to an actor.
macro_rules! pass_on {
    ($actor:ident: $($message:ty => $reply:ty),* $(,)?) => {$(
        impl $crate::Request for $message {
            type Reply = $reply;

            async fn run(self, ak: &$crate::Service, _: $crate::Caller) -> $crate::Result<$reply> {
                ak.$actor.send(self).await?
            }
        }
    )*};
}
pub(super) use pass_on;
