//! What a master or an agent keeps of a task's statuses once it has passed them on.

use prost::Message;

use crate::v1::TaskStatus;

impl TaskStatus {
    /// The most bytes that are kept of one status.
    pub const MAX_KEPT_BYTES: usize = 4 << 10;
    /// The most that a master keeps, and an agent reports, of all the statuses of one task.
    pub const MAX_HISTORY_BYTES: usize = 2 * Self::MAX_KEPT_BYTES;

    /// A copy without its data. A large one also loses the end of its message, and then whichever
    /// details do not fit.
    pub fn abridged(&self) -> Self {
        let mut kept = Self { data: None, ..self.clone() };
        let cuts: [fn(&mut Self); 5] = [
            |it| {
                let cut = |text: &mut String| {
                    text.truncate(text.floor_char_boundary(Self::MAX_KEPT_BYTES / 2))
                };
                it.message.iter_mut().for_each(cut);
            },
            |it| it.limitation = None,
            |it| it.labels = None,
            |it| it.container_status = None,
            |it| (it.executor_id, it.uuid) = (None, None),
        ];
        for cut in cuts {
            if kept.encoded_len() <= Self::MAX_KEPT_BYTES {
                break;
            }
            cut(&mut kept);
        }
        kept.message.iter_mut().for_each(String::shrink_to_fit);
        kept
    }
}
