# A digest of a feed's new entries, which a person approves before it is posted.
#   ak dag submit feed-digest.yaml --context '{"feed": "https://example.com/feed.xml"}'
# It needs [models.local], [channels.announcements] and [channels.ops] in the config.
name: feed-digest
token_budget: 20000
nodes:
  fetch:
    retry: { attempts: 4, delay: 10s, backoff: exponential }
    http: { url: "{{ context.feed }}", parse: feed }
  new:
    needs: [fetch]
    # Without `first_run: all`, the first run only takes note of what is there.
    unseen: { items: "{{ nodes.fetch.result.body }}", first_run: all }
  digest:
    needs: [new]
    when: nodes.new.result | length > 0
    llm:
      model: local
      prompt: |
        Write a digest of these articles, one line each, with its link.
        {% for entry in nodes.new.result %}
        - {{ entry.title }} ({{ entry.link }}): {{ (entry.summary or "") | striptags | truncate(length=400) }}
        {% endfor %}
  review:
    needs: [digest]
    timeout: 1d
    approval: { message: "{{ nodes.digest.result }}", notify: ops }
  post:
    needs: [review]
    publish: { channel: announcements, title: Today's reading, body: "{{ nodes.review.result }}" }
