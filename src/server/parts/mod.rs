//! The parts that extensions register, each with the requests that it serves. A part is typed when
//! it is made and boxed when it is stored.

pub(super) mod completion;
pub(super) mod custom;
mod output;
pub(super) mod prompt;
pub(super) mod resource;
mod schema;
mod template;
pub(super) mod tool;

pub use custom::{Background, Capability, Gate, Method, Notification};
use futures_util::{
    FutureExt,
    future::{self, BoxFuture},
};
pub use output::{Contents, Output};
pub use prompt::Prompt;
pub use resource::Resource;
pub use schema::NoArgs;
pub use tool::Tool;

use super::{Call, Result};

/// A stored handler, from `I` to `O`.
type Boxed<I, O> = Box<dyn Fn(I, Call) -> BoxFuture<'static, Result<O>> + Send + Sync>;

/// Boxes a typed handler, with the functions that decode its input and encode its output.
fn boxed<I: 'static, A: 'static, R: 'static, O: Send + 'static, Fut>(
    decode: fn(I, &Call) -> Result<A>,
    handler: impl Fn(A, Call) -> Fut + Send + Sync + 'static,
    encode: fn(R) -> Result<O>,
) -> Boxed<I, O>
where
    Fut: Future<Output = Result<R>> + Send + 'static,
{
    Box::new(move |input, call| match decode(input, &call) {
        Ok(arguments) => handler(arguments, call).map(move |returned| encode(returned?)).boxed(),
        Err(error) => future::err(error).boxed(),
    })
}
