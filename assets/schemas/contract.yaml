$schema: https://json-schema.org/draft/2020-12/schema
title: assets/contract.yaml
description: What Signalbox checks of a skill. `signalbox check` judges what a schema cannot, such as its expressions.
type: object
additionalProperties: false
required: [run]
properties:
  object_type: {type: string, description: "The type of instance that it handles, unless it works on files"}
  let: {type: object, description: "Named values, in order", additionalProperties: {$ref: "#/$defs/expression"}}
  requires:
    type: array
    items:
      type: [string, boolean, object]
      additionalProperties: false
      required: [check]
      properties:
        check: {$ref: "#/$defs/expression"}
        else:
          type: [string, object]
          description: The reason that is shown
          additionalProperties: false
          required: [en]
          properties: {en: {type: string}, zh: {type: string}}
  inputs:
    type: object
    additionalProperties:
      type: object
      additionalProperties: false
      required: [type]
      properties:
        type: {enum: [string, integer, decimal, boolean, json]}
        from: {$ref: "#/$defs/expression", description: "The engine computes it, and no model can set it"}
        editable: {type: boolean, description: A person may set it}
        prepared: {type: boolean, description: "`prepare` sets it"}
        default: {}
        min: {type: [number, string]}
        max: {type: [number, string]}
        enum: {type: array}
        description: {type: string}
  prepare: {$ref: "#/$defs/command", description: "Runs before the gate, with no network"}
  reserves:
    type: object
    additionalProperties: false
    required: [object_type, key, amount, limit]
    properties:
      object_type: {type: string}
      key: {$ref: "#/$defs/expression"}
      amount: {$ref: "#/$defs/expression"}
      limit: {$ref: "#/$defs/expression"}
  run:
    type: object
    oneOf:
      - additionalProperties: false
        required: [http]
        properties:
          http:
            type: object
            additionalProperties: false
            required: [backend, path]
            properties:
              backend: {type: string}
              method: {enum: [POST, PUT, PATCH, DELETE, GET]}
              path: {type: string, pattern: ^/}
              body: {$ref: "#/$defs/expression", description: By default the inputs}
      - additionalProperties: false
        required: [script]
        properties: {script: {$ref: "#/$defs/command"}, backend: {type: string}}
      - additionalProperties: false
        required: [plan]
        properties:
          plan: {type: object, minProperties: 1, maxProperties: 50, additionalProperties: {$ref: "#/$defs/node"}}
  checks: {type: array, description: Conditions on `result`, items: {$ref: "#/$defs/expression"}}
  approval: {$ref: "#/$defs/expression", description: When a person must approve}
  consumes:
    type: object
    additionalProperties:
      type: object
      additionalProperties: false
      required: [kind]
      properties:
        kind: {type: string}
        file: {type: string}
        optional: {type: boolean}
        when: {$ref: "#/$defs/expression"}
        from: {type: string, description: The one skill that may produce it}
        version: {type: string, examples: [">=1.0, <2"]}
  produces:
    type: object
    additionalProperties:
      type: object
      additionalProperties: false
      required: [kind]
      properties: {kind: {type: string}, file: {type: string}}
  packages: {type: array, description: Python packages that its scripts import, items: {type: string}}
$defs:
  command: {type: array, minItems: 1, items: {type: string}}
  expression: {type: [string, number, boolean], maxLength: 4096}
  names: {type: array, items: {type: string}}
  node:
    type: object
    additionalProperties: false
    required: [skill, goal]
    properties:
      skill: {type: string, pattern: .@., examples: [standard-replenish@1.0.0]}
      goal: {type: string}
      when: {$ref: "#/$defs/expression"}
      optional: {type: boolean, description: It is skipped if its skill does not apply}
      inputs:
        type: object
        additionalProperties:
          additionalProperties: false
          dependentRequired: {artifact: [producer]}
          properties: {value: {}, from: {$ref: "#/$defs/expression"}, artifact: {type: string}, producer: {type: string}}
      after: {$ref: "#/$defs/names"}
      constraints: {$ref: "#/$defs/names"}
      outputs: {$ref: "#/$defs/names"}
      checks:
        type: array
        items:
          type: [string, boolean, object]
          additionalProperties: false
          required: [says, script]
          properties: {says: {type: string}, script: {$ref: "#/$defs/command"}}
      retries: {type: integer, minimum: 0, maximum: 10}
