//! The parts that extensions register, each with the requests that it serves. A part is typed when
//! it is made and boxed when it is stored.

pub(super) mod completion;
pub(super) mod custom;
mod output;
pub(super) mod prompt;
pub(super) mod resource;
pub(super) mod schema;
mod template;
pub(super) mod tool;
pub(super) mod validate;

pub use custom::{Background, Capability, Gate, Method, Notification};
use futures_util::{
    FutureExt,
    future::{self, BoxFuture},
};
pub use output::{Contents, IntoOutput, Output};
pub use prompt::Prompt;
pub use resource::Resource;
pub use schema::NoArgs;
pub use tool::Tool;

use super::{Call, Result};

/// Makes a handler of a function that takes shared state first. Each call gets a clone of the
/// state, so keep it in an `Arc`.
///
/// ```
/// use std::sync::{Arc, atomic::{AtomicU32, Ordering}};
///
/// use mcp_loupe::{Call, NoArgs, Result, Tool, bind};
///
/// async fn next(count: Arc<AtomicU32>, _: NoArgs, _: Call) -> Result<u32> {
///     Ok(count.fetch_add(1, Ordering::Relaxed))
/// }
/// let count = Arc::default();
/// let tool = Tool::new("next", "Gives the next number.", bind(&count, next));
/// ```
pub fn bind<State: Clone, Args, Fut, F: Fn(State, Args, Call) -> Fut>(
    state: &State,
    handler: F,
) -> impl Fn(Args, Call) -> Fut + use<State, Args, Fut, F> {
    let state = state.clone();
    move |args, call| handler(state.clone(), args, call)
}

/// A stored handler, from `I` to `O`.
type Boxed<I, O> = Box<dyn Fn(I, Call) -> BoxFuture<'static, Result<O>> + Send + Sync>;

/// Boxes a typed handler, with the functions that decode its input and encode its output.
fn boxed<I: 'static, A: 'static, R: 'static, O: Send + 'static, Fut>(
    decode: impl Fn(I, &Call) -> Result<A> + Send + Sync + 'static,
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
