# Release notes from git, written by a model and posted.
#   ak dag run release-notes.yaml --context '{"repo": "/path/to/repo", "since": "v1.0"}'
# It needs [models.local] and [channels.announcements] in the config.
name: release-notes
context:
  repo: .
  since: HEAD~10
nodes:
  log:
    command: [git, log, "--format=%s", --end-of-options, "{{ context.since }}..HEAD"]
    dir: "{{ context.repo }}"
  notes:
    needs: [log]
    when: nodes.log.result != ""
    retry: { attempts: 3, delay: 5s }
    llm:
      model: local
      system: You write short, plain release notes for users.
      prompt: |
        Turn these commit subjects into release notes:
        {{ nodes.log.result }}
  post:
    needs: [notes]
    publish:
      channel: announcements
      title: What is new since {{ context.since }}
      body: "{{ nodes.notes.result }}"
