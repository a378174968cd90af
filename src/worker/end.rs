//! What a session tells its supervisor when it ends.

/// Why a session ended, if not with an error.
pub enum End {
    /// The next session is to start at once, with the new settings.
    SettingsChanged,
    /// A statement such as `DROP DATABASE` is waiting for the worker to disconnect.
    DatabaseWanted,
    /// The source or sink has reached its `stop_at`.
    Finished,
}
