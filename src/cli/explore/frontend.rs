//! The terminal as a dialogue's frontend: it has questions answered, and shows how a task goes.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use async_trait::async_trait;
use serde_json::Value;

use super::{console::Console, questions::Answerer};
use crate::client::{Frontend, frontend::TASK_STATUS};

pub struct Terminal {
    pub console: Arc<Console>,
    pub answerer: Answerer,
    pub capabilities: Value,
    pub shows_progress: bool,
    pub lists_have_changed: AtomicBool,
}

#[async_trait]
impl Frontend for Terminal {
    fn capabilities(&self) -> Value {
        self.capabilities.clone()
    }

    async fn answer(&self, method: &str, params: &Value) -> Result<Value, Value> {
        self.answerer.answer(method, params).await
    }

    fn notify(&self, method: &str, params: &Value) {
        self.lists_have_changed.fetch_or(method.ends_with("/list_changed"), Relaxed);
        if method == TASK_STATUS && self.shows_progress {
            let status = params["statusMessage"].as_str().or(params["status"].as_str());
            self.console.show_progress(None, status.unwrap_or_default());
        }
    }
}
