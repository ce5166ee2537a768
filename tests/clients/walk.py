"""Uses a generated Python client as a program would."""

import io
import os

from ak_client import AuthenticatedClient, models
from ak_client.api.channels import list_channels
from ak_client.api.health import get_status
from ak_client.api.jobs import get_job_log, start_job
from ak_client.api.posts import cancel_post, edit_post, get_post, import_posts, list_posts, queue_post, queue_posts
from ak_client.api.schedules import add_schedule
from ak_client.types import File

client = AuthenticatedClient(os.environ["AK_URL"], token=os.environ["AK_API_TOKEN"])


def use_posts() -> None:
    new = models.NewPost(channel="news", body="Hello", scheduled_at="in 2h", mentions=[models.Mention.USERS])
    preview = queue_post.sync(client=client, body=new, dry_run=True)
    assert isinstance(preview, models.PostPreview) and preview.body == "Hello", preview

    post = queue_post.sync(client=client, body=new, idempotency_key="python")
    assert isinstance(post, models.QueuedPost) and post.status == models.PostStatus.PENDING, post
    again = queue_post.sync(client=client, body=new, idempotency_key="python")
    assert again.id == post.id and again.existing, again

    edit_post.sync(post.id, client=client, body=models.PostEdit(body="Edited"))
    shown = get_post.sync(post.id, client=client)
    assert (shown.body, shown.waits_for) == ("Edited", models.Wait.ITS_TIME), shown
    cancel_post.sync_detailed(post.id, client=client)
    assert get_post.sync(post.id, client=client).code == "post_not_found"

    assert len(queue_posts.sync(client=client, body=models.NewPosts(entries=[new, new])).entries) == 2
    sheet = File(payload=io.BytesIO(b"when,text\n2099-03-01 09:00,From a sheet\n"))
    assert import_posts.sync(client=client, body=sheet, channel="news").added == 1
    page = list_posts.sync(client=client, status=models.PostStatus.PENDING)
    assert [entry.body for entry in page.entries] == ["Hello", "Hello", "From a sheet"], page


def use_the_rest() -> None:
    new_job = models.NewJob.from_dict({"dag": "double", "context": {"n": 21}})
    job = start_job.sync(client=client, body=new_job, wait=True)
    assert (job.status, job.nodes["double"].result) == (models.JobStatus.DONE, 42), job
    assert get_job_log.sync(job.id, client=client).complete

    new_schedule = models.NewSchedule(name="python", cron="@yearly", channel="news", body="Hi")
    assert len(add_schedule.sync(client=client, body=new_schedule).next_) == 3
    assert list_channels.sync(client=client).channels[0].kind == "discord"
    assert get_status.sync(client=client).counts.pending == 3


use_posts()
use_the_rest()
print("The Python client works.")
