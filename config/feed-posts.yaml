# Posts each new entry of a feed, oldest first, with a sentence about it from a model.
#   ak dag run feed-posts.yaml --context '{"feed": "https://example.com/feed.xml"}'
# It needs [models.local] and [channels.announcements] in the config.
name: feed-posts
nodes:
  fetch:
    retry: { attempts: 4, delay: 10s, backoff: exponential }
    http: { url: "{{ context.feed }}", parse: feed }
  new:
    needs: [fetch]
    # Each feed has its own memory, and its first run only takes note of what is there.
    unseen: { items: "{{ nodes.fetch.result.body }}" }
  teaser:
    needs: [new]
    # A feed lists its newest entry first.
    for_each: "{{ nodes.new.result | reverse }}"
    llm:
      model: local
      prompt: |
        Say in one sentence what this article is about.
        {{ item.title }}: {{ (item.summary or "") | striptags | truncate(length=2000) }}
  post:
    needs: [teaser]
    for_each: "{{ nodes.teaser.result }}"
    # `item` is the model's sentence, and `source` the entry that it is about.
    # A title arrives as it is written, even if it looks like Markdown.
    publish:
      channel: announcements
      body: |-
        **{{ source.title }}**
        {{ item }}
        {{ source.link }}
