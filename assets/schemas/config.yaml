$schema: https://json-schema.org/draft/2020-12/schema
title: config/signalbox.yaml
description: A Signalbox workspace. `${NAME}` in a string reads the environment. `signalbox check` judges what a schema cannot.
type: object
additionalProperties: false
required: [version, source, alerts]
properties:
  version: {enum: [1, "1"]}
  source:
    type: object
    additionalProperties: false
    required: [url]
    properties:
      url: {type: string, description: "sqlite:PATH, mysql://... or postgres://..."}
      seed: {type: string, description: A folder of TABLE.csv files for a new SQLite source}
      sync: {type: string, examples: [batch, streaming, kafka], pattern: '^(batch|streaming|kafka)$|\$\{'}
      slot: {type: string, description: The name of PostgreSQL's replication slot and publication}
      kafka:
        type: object
        additionalProperties: false
        required: [brokers]
        properties:
          brokers: {type: array, items: {type: string, description: "HOST:PORT"}}
          topic_prefix: {type: string}
          topics: {type: object, description: By table, additionalProperties: {type: string}}
  state: {type: string, description: "sqlite:PATH or postgres://..."}
  lease: {$ref: "#/$defs/time", description: How long a silent process counts as alive on PostgreSQL}
  backends:
    type: object
    description: A name that is not listed goes to `default`
    additionalProperties:
      type: [string, object]
      additionalProperties: false
      required: [url]
      properties:
        url: {type: string, description: "An http(s) address, or `mock`"}
        headers: {$ref: "#/$defs/texts"}
        timeout: {$ref: "#/$defs/time"}
        idempotent: {type: boolean, description: "It honours Idempotency-Key, so a resend is safe"}
        key_lifetime: {$ref: "#/$defs/time"}
  dispatch: {type: string, examples: [manual, auto], pattern: '^(manual|auto)$|\$\{'}
  auto:
    type: object
    description: The brakes on automatic dispatch
    additionalProperties: false
    properties:
      rate: {$ref: "#/$defs/count"}
      per: {$ref: "#/$defs/time"}
      max_snapshot_age: {$ref: "#/$defs/time"}
      failures: {$ref: "#/$defs/count"}
      cooldown: {$ref: "#/$defs/time"}
  sandbox:
    type: object
    additionalProperties: false
    properties:
      timeout: {$ref: "#/$defs/time"}
      memory: {$ref: "#/$defs/size"}
      output: {$ref: "#/$defs/size"}
      read: {type: array, description: Further paths that scripts may read, items: {type: string}}
      required: {type: boolean, description: No script runs where the system cannot confine it}
  alerts:
    type: [array, "null"]
    items:
      type: object
      additionalProperties: false
      required: [id, object_type, when]
      dependentRequired: {level: [threshold], threshold: [level]}
      properties:
        id: {type: string}
        object_type: {type: string}
        when: {$ref: "#/$defs/expression"}
        severity: {$ref: "#/$defs/expression"}
        level: {$ref: "#/$defs/expression"}
        threshold: {$ref: "#/$defs/expression"}
        hold: {$ref: "#/$defs/time", description: Firing again this soon after resolving is the same alert}
        overdue: {$ref: "#/$defs/time", description: A handled alert that lasts this long is marked}
  model:
    type: object
    additionalProperties: false
    properties:
      url: {type: string, description: An OpenAI-compatible server}
      name: {type: string}
      api_key: {type: string}
      mode: {type: string, examples: [react, guided], pattern: '^(react|guided)$|\$\{'}
      prompt: {type: string, description: The system prompt's file}
      max_steps: {$ref: "#/$defs/count"}
      token_budget: {$ref: "#/$defs/count"}
      timeout: {$ref: "#/$defs/time"}
      retries: {type: integer, minimum: 0}
      fallback: {type: boolean, description: The built-in policy takes over when the model fails}
      extra: {type: object, description: Added to each request}
  vars: {$ref: "#/$defs/texts", description: "Fills {{NAME}} in .bkn and SKILL.md files"}
  server:
    type: object
    additionalProperties: false
    properties:
      rate: {$ref: "#/$defs/count", description: Requests a second for each token}
      max_body: {$ref: "#/$defs/size"}
      max_upload: {$ref: "#/$defs/size"}
  webhooks:
    type: object
    additionalProperties: false
    properties:
      incoming:
        type: array
        items:
          type: object
          additionalProperties: false
          required: [object_type, labels]
          properties:
            object_type: {type: string}
            labels: {type: array, description: One for each property of the key, items: {type: string}}
      hold: {$ref: "#/$defs/time"}
      outgoing:
        type: object
        additionalProperties: false
        required: [url]
        properties:
          url: {type: string}
          headers: {$ref: "#/$defs/texts"}
  self_approval: {type: boolean, description: Whether people may approve their own runs}
  search:
    type: object
    additionalProperties: false
    properties:
      embeddings: {$ref: "#/$defs/endpoint"}
      rerank: {$ref: "#/$defs/endpoint"}
      min_similarity: {type: number}
      programs: {$ref: "#/$defs/texts", description: "Versions, by program"}
$defs:
  count: {type: integer, minimum: 1}
  expression: {type: [string, number, boolean], maxLength: 4096}
  size: {type: string, examples: [64KiB, 256MiB, 2GiB]}
  time: {type: [string, integer], examples: [30s, 15m, 2h]}
  texts: {type: object, additionalProperties: {type: [string, number, boolean]}}
  endpoint:
    type: object
    additionalProperties: false
    required: [url, name]
    properties:
      url: {type: string}
      name: {type: string}
      api_key: {type: string}
      max_chars: {$ref: "#/$defs/count"}
      timeout: {$ref: "#/$defs/time"}
