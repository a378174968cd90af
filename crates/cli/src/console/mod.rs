//! The console's server. It hands out the pages in `../../console`, and answers their fixed, read-only queries.

mod answers;
mod assets;
mod guard;
mod queries;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::routing::get;
use axum::{Router, middleware};
use tokio::net::TcpListener;

use crate::database::PostgresAddress;
use crate::failure::{CommandError, Outcome};
use guard::ConsoleToken;
pub use queries::cut_bursts;

pub struct ConsoleServer {
    listener: TcpListener,
    bound: SocketAddr,
    token: ConsoleToken,
}

impl ConsoleServer {
    pub async fn bind(address: SocketAddr) -> Outcome<Self> {
        let cannot_listen = |cause| {
            CommandError::doing(format!("listen on {address}"))(cause)
                .hint("If mysql-cdc is running already, use that one. Or choose another port with --listen.")
        };
        let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let bound = listener.local_addr().map_err(cannot_listen)?;
        Ok(Self { listener, bound, token: ConsoleToken::new(bound.port())? })
    }

    /// Returns the address to open in a browser.
    pub fn address(&self) -> String {
        format!("http://{}/?token={}", self.bound, self.token.secret)
    }

    pub async fn serve(self, postgres: PostgresAddress) -> Outcome {
        let routes = Router::new()
            .route("/api/{query}", get(answers::rows))
            .route("/undo.sql", get(answers::script))
            .fallback(get(assets::asset))
            .layer(middleware::from_fn_with_state(Arc::new(self.token), guard::admit))
            .with_state(Arc::new(postgres));
        axum::serve(self.listener, routes).await.map_err(CommandError::doing("serve the console"))
    }
}
