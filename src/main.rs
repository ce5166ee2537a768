//! The `ak` command.

mod api;
mod cli;
mod config;
mod daemon;
mod failure;
mod handling;
mod limits;
mod logging;
mod server;
mod signals;
mod systemd;
mod web;

fn main() {
    ak::install_sandbox();
    limits::limit_malloc_arenas();
    // A panic ends the process, which is safe because the store has all that recovery needs.
    std::panic::set_hook(Box::new(|panic| {
        if ak::model::panics::is_being_caught() {
            return;
        }
        tracing::error!(%panic, "ak has a bug; please report it");
        logging::exit(1);
    }));
    // The runtime is never dropped, because that would wait for a hung DNS lookup.
    let system = actix::System::new();
    logging::exit(system.block_on(cli::run()));
}
