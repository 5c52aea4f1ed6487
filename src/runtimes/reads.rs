//! Letting a conversation read a ref that lies outside its folder, for which its runtime would stop and ask.

use serde_json::Value;

use super::{Event, hook::Hook, input::Input};
use crate::{
    mail::{error::Result, refs::MAX_PATH_BYTES},
    platform::paths::{locate, real_path},
};

impl Hook {
    /// The reply that allows the read that `input` announces, if any. Without one, the runtime's own rules decide.
    pub(super) fn approval_of_read(&self, input: &Input) -> Result<Option<Value>> {
        let request = self.runtime.read_request(input);
        let Some(request) = request.filter(|request| request.file.len() <= MAX_PATH_BYTES) else {
            return Ok(None);
        };
        let Some(folder) = self.runtime.folder(input) else {
            return Ok(None);
        };
        // The path must be the ref itself. Where another spelling leads can depend on who follows it.
        let file = locate(&request.file, Some(&folder));
        if file.starts_with(&folder) || file.starts_with(real_path(&folder)) {
            return Ok(None);
        }
        let mailbox = self.open()?;
        if !mailbox.path().exists() {
            return Ok(None);
        }
        let call = self.call(mailbox, input, &Event::BeforeEdit)?;
        let may_read = call.mailbox.may_read(&call.address()?, &folder, &file)?;
        Ok(may_read.then_some(request.approval))
    }
}
