//! The files that pages load, which are built into the program.

use axum::response::IntoResponse;
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};

use crate::handling::{Answer, Path, Problem};

pub async fn serve(Path(name): Path<String>) -> Answer {
    let (content_type, content) = match name.as_str() {
        "style.css" => ("text/css; charset=utf-8", include_str!("assets/style.css")),
        "htmx.min.js" => (
            "text/javascript; charset=utf-8",
            include_str!("assets/htmx.min.js"),
        ),
        "icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        _ => return Err(Problem::new(StatusCode::NOT_FOUND, "no such file")),
    };
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "max-age=86400"),
    ];
    Ok((headers, content).into_response())
}
