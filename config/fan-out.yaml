# Runs a command once per item, three at a time, then joins the results in one post.
#   ak dag run fan-out.yaml --context '{"channel": "announcements"}'
name: fan-out
context:
  channel: announcements
  words: [one, two, three, four]
max_concurrency: { process: 3 }
nodes:
  shout:
    for_each: "{{ context.words }}"
    # A script is never templated; values reach it through `env` or `stdin`.
    shell: printf %s "$WORD" | tr a-z A-Z
    env: { WORD: "{{ item }}" }
  count:
    value: "{{ context.words | length }}"
  post:
    needs: [shout, count]
    publish:
      channel: "{{ context.channel }}"
      body: "{{ nodes.count.result }} words: {{ nodes.shout.result | join(', ') }}"
