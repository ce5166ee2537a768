//! The parts of the OpenAPI document that are the same for every route.

use utoipa::OpenApi as _;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Object, OpenApi, Ref, RefOr, ResponseBuilder, Schema};

use super::problem_details::{CONTENT_TYPE, ProblemDetails};

/// The requests that also take `at` and `tz`. The derive does not know of a field's second name.
const SCHEMAS_WITH_SHORT_NAMES: [&str; 3] = ["NewPost", "PostEdit", "NewSchedule"];

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "ak"),
    security(("token" = [])),
    // The derive finds the schemas of bodies by itself, but not those of query parameters.
    components(schemas(
        ProblemDetails,
        ak::model::time::when::DateOrder,
        ak::model::request::Format,
    ))
)]
struct Common;

/// Adds the title, the token and the error replies to a document that has only routes.
pub fn complete(document: &mut OpenApi) {
    let routes = std::mem::replace(document, Common::openapi());
    document.merge(routes);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", bearer);
    for name in SCHEMAS_WITH_SHORT_NAMES {
        if let Some(RefOr::T(Schema::Object(object))) = components.schemas.get_mut(name) {
            add_short_names(object);
        }
    }
    for path in document.paths.paths.values_mut() {
        let operations = [
            &mut path.get,
            &mut path.post,
            &mut path.patch,
            &mut path.delete,
        ];
        for operation in operations.into_iter().flatten() {
            add_error_reply(operation);
        }
    }
}

fn add_short_names(object: &mut Object) {
    for (short, full) in [("at", "scheduled_at"), ("tz", "timezone")] {
        if let Some(RefOr::T(Schema::Object(field))) = object.properties.get(full) {
            let mut field = field.clone();
            field.description = Some(format!("Another name for `{full}`."));
            object.properties.insert(short.to_owned(), field.into());
        }
    }
}

fn add_error_reply(operation: &mut Operation) {
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let response = ResponseBuilder::new()
        .description("The request failed.")
        .content(CONTENT_TYPE, content);
    let responses = &mut operation.responses.responses;
    responses.insert("default".to_owned(), response.into());
}
