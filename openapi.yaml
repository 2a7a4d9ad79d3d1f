openapi: 3.1.0
info:
  title: Fanwire
  description: An HTTP and WebSocket gateway to pub/sub, in-process or through Redis
  license:
    name: MIT
    identifier: MIT
  version: 0.1.0
paths:
  /healthz:
    get:
      tags:
      - health
      summary: Is the process serving?
      operationId: alive
      responses:
        '200':
          description: It is
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        default:
          description: A failure. `code` says which, and `message` names the cause
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Problem'
  /readyz:
    get:
      tags:
      - health
      summary: Should traffic be sent here?
      description: 503, with the reason, while the gateway drains.
      operationId: ready
      responses:
        '200':
          description: It should
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        default:
          description: A failure. `code` says which, and `message` names the cause
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/admin/stats:
    get:
      tags:
      - admin
      summary: A snapshot of the gateway
      operationId: stats
      responses:
        '200':
          description: The figures
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Stats'
        default:
          description: A failure. `code` says which, and `message` names the cause
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/channels/{name}:
    post:
      tags:
      - publish
      summary: Publish to a channel
      description: The body is the payload. With a JSON content type it must parse.
      operationId: publishToChannel
      parameters:
      - name: name
        in: path
        description: 1 to 512 bytes of UTF-8 without control characters. It may hold slashes.
        required: true
        schema:
          type: string
          maxLength: 512
          minLength: 1
        example: news
      requestBody:
        content:
          application/json:
            schema: {}
            example:
              stock: 3
          application/octet-stream:
            schema:
              $ref: '#/components/schemas/Binary'
          text/plain:
            schema:
              type: string
            example: hello
        required: true
      responses:
        '200':
          description: Published
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Published'
        default:
          description: A failure. `code` says which, and `message` names the cause
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/publish:
    post:
      tags:
      - publish
      summary: Publish one message or a batch
      description: |-
        A batch is checked whole first: one bad item refuses all of it, naming its `index`.
        Items for one channel are published in order.
      operationId: publish
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Messages'
            example:
            - channel: news
              data: hello
            - shard: cart.7
              data:
                items: 2
        required: true
      responses:
        '200':
          description: The result, or one for each item
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/PublishAnswer'
        default:
          description: A failure. `code` says which, and `message` names the cause
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/shards/{name}:
    post:
      tags:
      - publish
      summary: Publish to a shard channel
      description: Shard channels are a namespace of their own, which patterns never see.
      operationId: publishToShard
      parameters:
      - name: name
        in: path
        description: 1 to 512 bytes of UTF-8 without control characters. It may hold slashes.
        required: true
        schema:
          type: string
          maxLength: 512
          minLength: 1
        example: news
      requestBody:
        content:
          application/json:
            schema: {}
            example:
              stock: 3
          application/octet-stream:
            schema:
              $ref: '#/components/schemas/Binary'
          text/plain:
            schema:
              type: string
            example: hello
        required: true
      responses:
        '200':
          description: Published
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Published'
        default:
          description: A failure. `code` says which, and `message` names the cause
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/subscribe:
    get:
      tags:
      - subscribe
      summary: Subscribe over a WebSocket
      description: |-
        Each text frame is one JSON object. The client sends `subscribe`, `unsubscribe`, `publish` and
        `ping` commands, and the targets in the query are subscribed as the socket opens.
      operationId: subscribe
      parameters:
      - name: channel
        in: query
        description: Channels to subscribe to at once.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: pattern
        in: query
        description: Patterns, with Redis's glob rules.
        required: false
        schema:
          type: array
          items:
            type: string
      - name: shard
        in: query
        description: Shard channels.
        required: false
        schema:
          type: array
          items:
            type: string
      responses:
        '101':
          description: The socket is open
        default:
          description: A failure. `code` says which, and `message` names the cause
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Problem'
components:
  schemas:
    Binary:
      type: string
      format: binary
    BrokerStats:
      type: object
      required:
      - channels
      - patterns
      - shards
      - subscriptions
      - published
      - delivered
      properties:
        channels:
          type: integer
          minimum: 0
        patterns:
          type: integer
          minimum: 0
        shards:
          type: integer
          minimum: 0
        subscriptions:
          type: integer
          minimum: 0
        published:
          type: integer
          format: int64
          description: Messages published through this gateway.
          minimum: 0
        delivered:
          type: integer
          format: int64
          description: Message frames queued for clients.
          minimum: 0
    ClientStats:
      type: object
      required:
      - connected
      - closed
      properties:
        connected:
          type: integer
          minimum: 0
        closed:
          type: object
          description: How many connections have ended, by reason.
          additionalProperties:
            type: integer
            format: int64
            minimum: 0
          propertyNames:
            type: string
    Code:
      type: string
      description: What kind of failure it was. Programs branch on this.
      enum:
      - bad_request
      - unauthorized
      - forbidden
      - not_found
      - method_not_allowed
      - request_timeout
      - too_large
      - limit_exceeded
      - active_limit
      - subscribe_timeout
      - upstream_unavailable
      - upstream_refused
      - outcome_unknown
      - shutting_down
      - cancelled
    Health:
      type: object
      required:
      - status
      properties:
        status:
          type: string
    Incident:
      type: object
      description: One or more incidents of a kind, close together.
      required:
      - kind
      - at_ms
      - count
      - message
      properties:
        kind:
          $ref: '#/components/schemas/IncidentKind'
        at_ms:
          type: integer
          format: int64
          description: When the first of them happened, in milliseconds since 1970.
          minimum: 0
        count:
          type: integer
          format: int64
          minimum: 0
        message:
          type: string
          description: What the first of them was.
    IncidentKind:
      type: string
      enum:
      - subscribe_timeout
      - active_limit
      - upstream_refused
      - link_lost
      - link_restored
      - slow_consumer
      - setting_changed
    ItemResult:
      oneOf:
      - $ref: '#/components/schemas/Published'
      - $ref: '#/components/schemas/Problem'
    Message:
      type: object
      description: A message for exactly one of `channel` and `shard`.
      required:
      - data
      properties:
        channel:
          type:
          - string
          - 'null'
        shard:
          type:
          - string
          - 'null'
        data:
          description: A string is the payload's text. Any other value is published as its JSON, verbatim.
        encoding:
          type:
          - string
          - 'null'
          description: '`base64` if `data` is a string to decode.'
          pattern: ^base64$
    Messages:
      oneOf:
      - $ref: '#/components/schemas/Message'
      - type: array
        items:
          $ref: '#/components/schemas/Message'
    Problem:
      type: object
      description: A failure. Some codes add details, such as the `setting` to change or a batch item's `index`.
      required:
      - code
      - message
      properties:
        code:
          $ref: '#/components/schemas/Code'
        message:
          type: string
          description: The cause, for people.
    PublishAnswer:
      oneOf:
      - $ref: '#/components/schemas/Published'
      - type: object
        required:
        - results
        properties:
          results:
            type: array
            items:
              $ref: '#/components/schemas/ItemResult'
    Published:
      type: object
      required:
      - receivers
      properties:
        receivers:
          type: integer
          format: int64
          description: Subscriptions on this gateway. With Redis, Redis's own count of its connections instead.
          minimum: 0
    Stats:
      type: object
      required:
      - clients
      - broker
      - routes
      - incidents
      properties:
        clients:
          $ref: '#/components/schemas/ClientStats'
        broker:
          $ref: '#/components/schemas/BrokerStats'
        pool:
          description: Null with the in-process broker.
        routes:
          type: object
          additionalProperties: {}
          propertyNames:
            type: string
        incidents:
          type: array
          items:
            $ref: '#/components/schemas/Incident'
          description: The latest things that went wrong, newest first.
