//! Spreadsheets and schedules.

use std::time::Duration;

use ak::Caller;
use ak::model::schedule::{CatchUp, Overlap};
use ak::requests::{AddSchedule, PostRequest, ScheduleRequest, ScheduledWork};
use futures_util::future::join_all;
use jiff::Timestamp;
use rust_xlsxwriter::{Format, Workbook};

use crate::sink::{Sink, body, lateness};
use crate::stored::daemon;
use crate::usage::{idle_percent, seconds};
use crate::{Figures, Workload, home};

pub const WORKLOADS: &[Workload] = &[
    ("csv", || import(csv())),
    ("xlsx", || import(xlsx())),
    ("schedules", schedules),
];

const ROWS: u32 = 100_000;

fn import(file: Vec<u8>) -> Figures {
    let home = home();
    home.channel("news", "discord", &testkit::closed_port("/"), "")
        .write("sheet", file);
    vec![(
        "s",
        seconds(|| {
            assert_eq!(
                home.json("content queue import sheet --tz Asia/Tokyo")["added"],
                ROWS
            );
        }),
    )]
}

fn csv() -> Vec<u8> {
    let row = |n: u32| {
        let time = Timestamp::from_second(4_000_000_020 + 60 * i64::from(n)).unwrap();
        format!(
            "news,{},\"{}\"\r\n",
            time.strftime("%Y-%m-%d,%H:%M"),
            body(n as usize, 0, 200)
        )
    };
    format!(
        "Channel,Date,Time,Message\r\n{}",
        (0..ROWS).map(row).collect::<String>()
    )
    .into()
}

fn xlsx() -> Vec<u8> {
    let (mut book, date) = (
        Workbook::new(),
        Format::new().set_num_format("yyyy-mm-dd hh:mm"),
    );
    let sheet = book
        .add_worksheet()
        .write_row(0, 0, ["Channel", "Message", "When"])
        .unwrap();
    for n in 1..=ROWS {
        sheet
            .write_row(n, 0, ["news", &body(n as usize, 0, 200)])
            .unwrap()
            .write_with_format(n, 2, 72_000.0 + f64::from(n) / 1440.0, &date)
            .unwrap();
    }
    book.save_to_buffer().unwrap()
}

/// 10,000 schedules for one second: the daemon's idle cost before it, and how late their posts arrive.
fn schedules() -> Figures {
    const COUNT: usize = 10_000;
    let (sink, home) = (Sink::new(false, Duration::ZERO), home());
    home.channel("sink", "webhook", &sink.server.url("/"), "");
    let due = Timestamp::from_second(
        Timestamp::now().as_second() + if home.database.is_some() { 25 } else { 8 },
    )
    .unwrap();
    actix::System::new().block_on(async {
        let ak = crate::library(&home);
        let add = async |n: usize| {
            let post = PostRequest::new("sink", body(n, due.as_millisecond() as u64, 200));
            let request = ScheduleRequest {
                name: format!("s{n}"),
                cron: due.strftime("%S %M %H * * *").to_string(),
                timezone: Some("UTC".into()),
                catch_up: CatchUp::Latest,
                overlap: Overlap::Skip,
                work: ScheduledWork::Post(Box::new(post)),
                dry_run: false,
            };
            ak.call(Caller::Local, AddSchedule(request)).await.unwrap();
        };
        join_all((0..COUNT).map(add)).await;
    });
    let daemon = daemon(&home);
    [
        vec![("% CPU while idle", idle_percent(daemon.pid()))],
        lateness(&sink.wait_for(COUNT)),
    ]
    .concat()
}
