//! Everything that can go wrong.

/// Why a call failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// A setting is out of range. The text names it.
    #[error("{0}")]
    Setting(String),
    /// One entry of the input cannot be sent.
    #[error("row {row}, coordinate {coordinate} {problem}")]
    Input {
        /// The row of the batch.
        row: usize,
        /// The position in that row.
        coordinate: usize,
        /// The rest of a sentence about the entry.
        problem: String,
    },
    /// A message cannot be trusted.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// The caller asked the job to stop.
    #[error("interrupted")]
    Interrupted,
}

/// Why a message cannot be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// There is no room for a frame around a payload.
    #[error("it has {0} bytes, too few for a framed message")]
    TooShort(usize),
    /// The first byte names a format after this one.
    #[error(
        "it is in format {0} and this release reads up to format 2: upgrade fedshrink, unless it is damaged"
    )]
    LaterFormat(u8),
    /// The first byte names another method, or none.
    #[error("it was made by another method, or is not a framed message")]
    Foreign,
    /// The 32-bit check fails.
    #[error("its check fails: it is damaged, or was made with another seed, stream or setting")]
    Check,
    /// No encoder with these settings writes these bytes.
    #[error(
        "its payload is cut short, extended or damaged, or was made with another seed, stream or setting"
    )]
    Payload,
}

impl Error {
    /// Places an error that was found within a chunk.
    pub(crate) fn located(self, row: usize, start: usize) -> Self {
        match self {
            Self::Input { coordinate, problem, .. } => {
                Self::Input { row, coordinate: start + coordinate, problem }
            }
            other => other,
        }
    }
}
