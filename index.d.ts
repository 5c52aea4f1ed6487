/// <reference lib="esnext.disposable" />

/** A mailbox file. Quick calls are synchronous; only waits return promises. */
export class Mailbox {
  /** Opens the mailbox, and creates it if need be. */
  constructor(options?: MailboxOptions)

  /** Sends to one address, or to `*`. When this returns, the message is stored. */
  send(draft: Draft): Receipt
  /** Sends every draft or none. There is a receipt for each recipient. */
  sendMany(drafts: readonly ManyDraft[]): Receipt[]
  /** Gives unread mail, urgent and then oldest first, and marks it read. */
  read(agent: string, options?: ReadOptions): ReadResult
  /** Gives a page of a folder, newest first, without bodies. Marks nothing. */
  list<F extends Folder = 'inbox'>(
    agent: string,
    options?: ListOptions<F>,
  ): Rows[F][]
  /** Finds mail, newest first. A string is taken as `text`. Marks nothing. */
  search(query: string | SearchQuery): SearchRow[]
  /** Gives one message and who has read it. Marks nothing. */
  show(id: string): ShownMessage
  /** Gives the whole conversation that a message is part of, oldest first. Marks nothing. */
  thread(id: string): Message[]

  /** Acknowledges mail, all or nothing. `'all'` covers only mail that is read and has no open delivery. */
  ack(agent: string, ids: readonly string[] | 'all'): AckResult
  /** Lets failed mail be delivered afresh. */
  retry(agent: string, ids: readonly string[] | 'all'): IdsResult
  /** Moves mail out of the inbox and its counts. */
  archive(agent: string, ids: readonly string[]): IdsResult
  /** Removes mail for good. A broadcast goes for this agent only. */
  delete(agent: string, ids: readonly string[]): IdsResult

  /** Ends a task with its outcome: replies to the sender and acknowledges. A repeat gives the first answer. */
  finish(agent: string, id: string, options?: FinishOptions): Finished
  /** Gives a page of open tasks, newest first. */
  tasks(filter?: TasksFilter): TaskRow[]
  /** Withdraws a task or a direct message that `agent` sent. A recipient that has seen it is told. */
  cancel(agent: string, id: string, options?: CancelOptions): Cancelled
  /** Cancels a task if it is open, and sends it again in its thread. */
  reassign(agent: string, id: string, options: ReassignOptions): Receipt

  /** Gives the roster, by name: who is there, and in what state. */
  who(filter?: WhoFilter): WhoRow[]
  /** Makes an address known, and sets its role. */
  join(agent: string, options?: JoinOptions): Joined
  /** Takes an agent out of `who` and `project:*`. Mail to it is then refused; what it has is kept. */
  retire(agent: string): Retired
  /** Reserves all of these files or folders, or throws `busy` if one overlaps another agent's. Reserving again renews. */
  reserve(
    agent: string,
    paths: readonly string[],
    options?: ReserveOptions,
  ): Reserved
  /** Ends reservations, and lists those that ended. */
  unreserve(
    agent: string,
    paths: readonly string[] | 'all',
    options?: UnreserveOptions,
  ): Unreserved

  /** Gives each agent's counts and liveness, by name. */
  status(filter?: StatusFilter): AgentStatus[]
  /** Deletes everyone's old mail, but none whose delivery is unfinished or failed. */
  cleanup<D extends boolean = false>(
    options: CleanupOptions<D>,
  ): D extends true ? CleanupPreview : CleanupResult
  /** Describes the file. */
  storage(): Storage

  /** Takes the oldest unacknowledged message under a lease. It comes back until it is completed. */
  deliverNext(agent: string, options?: DeliverOptions): Delivery | null
  /** Finishes a delivery, together with its reply if there is one. Twice is harmless. */
  completeDelivery(token: string, options?: CompleteOptions): Completed
  /** Gives a delivery back, or fails it. */
  releaseDelivery(token: string, options?: ReleaseOptions): Released
  /** Renews a lease, from now. */
  extendDelivery(token: string, options?: ExtendOptions): Extended

  /** Waits for unread mail, by default for 55 minutes. Marks nothing. An abort or `close()` rejects. */
  watch(agent: string, options?: WaitOptions): Promise<WatchResult>
  /** Sends to one agent and waits for the reply, by default for 5 minutes. An abort or `close()` rejects. */
  ask(draft: Draft, options?: WaitOptions): Promise<AskResult>
  /** Yields what is unread, then each arrival. Marks nothing. An abort, a timeout or `close()` ends it. */
  listen(agent: string, options?: ListenOptions): AsyncIterableIterator<Arrival>
  /** Runs `handler` for each message. After an abort, a timeout or `close()` it resolves once running handlers end. */
  consume(
    agent: string,
    handler: (
      message: Message,
      delivery: RunningDelivery,
    ) => ReturnType<Handler>,
    options?: ConsumeOptions,
  ): Promise<void>

  /** Ends every wait and closes the file. Twice is harmless. */
  close(): void
  [Symbol.dispose](): void
}

/** What every method throws. The message names the offending value and the fix. */
export class MailError extends Error {
  constructor(
    code: MailErrorCode,
    message: string,
    options?: { cause?: unknown },
  )
  readonly code: MailErrorCode
  /** The same call may succeed later. */
  readonly retryable: boolean
}

/** Later releases may add codes. */
export type MailErrorCode =
  | 'invalid_input'
  | 'not_found'
  | 'not_recipient'
  | 'busy'
  | 'stale_delivery'
  | 'replay'
  | 'storage'
  | 'newer_format'
  | 'closed'
  | 'native_unavailable'
  | 'internal'

export interface MailboxOptions {
  /** Default: `AGENT_MAIL_DB`, or else `~/.agent-mail/mail.db`. */
  path?: string | undefined
  /** How long a quick call waits for another writer before it throws `busy`. Default: 10,000. */
  busyTimeoutMs?: number | undefined
  /** What a finished call survives: a power cut (the default), or any crash of a process. */
  durability?: 'power' | 'process' | undefined
}

export interface Draft {
  /** An address: `project:name`. */
  from: string
  /** An address, or `*` for everyone else. Needed unless `replyTo` supplies it. */
  to?: string | undefined
  /** At most 200 code points. Needed unless `replyTo` supplies it. */
  subject?: string | undefined
  /** At most 2000 code points. Put anything longer in a file, and its path in `refs`. */
  body?: string | undefined
  /** Paths of existing files or folders. They are stored as real absolute paths. A `machine:/path` is passed on. */
  refs?: readonly string[] | undefined
  /** Files whose present content travels with the message: at most 20, and 25 MiB in all. They become its last `refs`. */
  attach?: readonly string[] | undefined
  /** The id of the message that this answers. */
  replyTo?: string | undefined
  /** Whether a reply acknowledges the original. Default: true. */
  ack?: boolean | undefined
  /** Makes a retry safe: the same sender and key give the first receipt again. */
  key?: string | undefined
  /** Where relative paths in `refs` and `attach` start. Default: the working directory. */
  cwd?: string | undefined
  /** It stays open until it has an outcome, and you are told if it stalls. */
  task?: boolean | undefined
  /** With `task`: an instant, or a span from now such as `30m`. */
  due?: string | Date | undefined
  /** `urgent` comes first; `fyi` wakes nobody. */
  priority?: Priority | undefined
  /** With `project:*` or a list in `to`: goes to one of them, whoever is free. */
  any?: boolean | undefined
  /** With `replyTo`: goes to the original's sender and its other recipients. It needs `sendMany`. */
  replyAll?: boolean | undefined
}

export type Priority = 'urgent' | 'normal' | 'fyi'

/** The first two are open. */
export type TaskState = 'pending' | 'started' | 'done' | 'failed' | 'cancelled'

/** Why the mailbox itself has written. Later releases may add causes. */
export type Notice = 'late' | 'gone' | 'quiet' | 'done' | 'failed' | 'cancelled'

export interface ManyDraft extends Omit<Draft, 'to'> {
  /** Also `project:*`, or a list of up to 1,000. */
  to?: string | readonly string[] | undefined
}

/** The delivery supplies `from`, `replyTo`, and unless they are given, `to` and `subject`. */
export type Reply = Partial<Draft>

export interface Envelope {
  id: string
  from: string
  /** `*` for a broadcast. */
  to: string
  subject: string
  /** RFC 3339, with the sender's offset. */
  date: string
  /** The machine that it was sent on, if a relay brought it. Its `refs` are then `machine:path`, except for attachments. */
  origin?: string
  /** How many handlers in a row have passed it on, if two or more. */
  hops?: number
  task?: { state: TaskState; due?: string }
  /** This is the reply that finished a task. */
  outcome?: 'done' | 'failed'
  /** The mailbox itself wrote this. No sender can set it. */
  notice?: Notice
  priority?: Exclude<Priority, 'normal'>
  /** The other recipients of its list, up to 50. */
  alsoTo?: string[]
  /** How many `alsoTo` leaves out. */
  alsoToMore?: number
  replyAll?: true
  /** Its sender has withdrawn it. A task says so in its state instead. */
  cancelled?: true
  /** The files whose content travels with it. Their paths are its last `refs`, in this order. */
  attachments?: Attachment[]
}

export interface Attachment {
  /** What its sender called it. */
  name: string
  /** In bytes. */
  size: number
  sha256: string
  /** The content is not on this machine, so its path does not open. */
  missing?: true
}

export interface Receipt extends Omit<
  Envelope,
  'origin' | 'notice' | 'alsoTo' | 'alsoToMore' | 'cancelled'
> {
  /** This was a retry, and nothing new was sent. */
  duplicate: boolean
  warnings: string[]
  /** The id of the original, if this reply acknowledged it. */
  acked?: string
}

export interface Message extends Envelope {
  body: string
  refs: string[]
  /** Present if another tool stored refs that are not a JSON array of strings. */
  refsRaw?: string
  replyTo: string | null
}

/** Later releases may add statuses. */
export type DeliveryStatus =
  | 'pending'
  | 'read'
  | 'in_progress'
  | 'acked'
  | 'archived'
  | 'failed'
  | 'cancelled'

export interface ReadReceipt {
  agent: string
  status: DeliveryStatus
  readAt: string | null
  ackedAt: string | null
}

export interface ShownMessage extends Message {
  receipts: ReadReceipt[]
}

export interface ReadOptions {
  /** Include mail that is already read. */
  all?: boolean | undefined
  /** All unacknowledged mail, read or not. */
  unacked?: boolean | undefined
  from?: string | undefined
  /** Default: 20. */
  limit?: number | undefined
  /** Default: true. */
  markRead?: boolean | undefined
  /** Also acknowledge what is returned. */
  ack?: boolean | undefined
}

export interface ReadResult {
  messages: Message[]
  /** How many more qualify. */
  remaining: number
  /** How many of the agent's tasks are open, if any are. */
  openTasks?: number
}

export interface InboxRow extends Envelope {
  read: boolean
}

export interface SentRow extends Envelope {
  deliveryStatus: DeliveryStatus
}

export interface FailedRow extends InboxRow {
  presentations: number
  reason: string
}

/** The row of each folder. */
export interface Rows {
  inbox: InboxRow
  sent: SentRow
  archive: InboxRow
  failed: FailedRow
}

export type Folder = keyof Rows

export interface ListOptions<F extends Folder = Folder> {
  /** Default: `inbox`. */
  folder?: F | undefined
  /** Default: 50. More than 200 is taken as 200. */
  limit?: number | undefined
  offset?: number | undefined
  /** The last id of the previous page. Unlike `offset`, it is stable while mail arrives. */
  before?: string | undefined
}

export interface SearchQuery {
  /** Plain words, all of which must be in the subject or the body. */
  text?: string | undefined
  from?: string | undefined
  to?: string | undefined
  /** A date, an instant, or an age such as `2h` or `3d`. */
  since?: string | Date | undefined
  /** Default: 50. More than 200 is taken as 200. */
  limit?: number | undefined
  /** The last id of the previous page. */
  before?: string | undefined
}

export interface SearchRow extends Envelope {
  snippet: string
}

export interface IdsResult {
  ids: string[]
}

export interface AckResult extends IdsResult {
  /** What `'all'` left because it is unread. */
  skippedUnread: number
  /** What `'all'` left because its delivery is unfinished. */
  skippedBusy: number
  /** How many of the agent's tasks are open, if any are. Only `finish` ends one. */
  openTasks?: number
}

export interface FinishOptions extends Pick<
  Draft,
  'body' | 'refs' | 'attach' | 'cwd'
> {
  /** It could not be done. This needs a `body`. */
  fail?: boolean | undefined
}

export interface Finished {
  id: string
  state: 'done' | 'failed'
  /** The reply's id. It is null if the task's delivery had already settled it with no reply. */
  reply: string | null
  duplicate?: true
  warnings?: string[]
}

export interface TasksFilter {
  to?: string | undefined
  from?: string | undefined
  /** Tasks to or from this project. */
  project?: string | undefined
  /** Also tasks that have an outcome. */
  all?: boolean | undefined
  /** Default: 50. More than 200 is taken as 200. */
  limit?: number | undefined
  /** The last id of the previous page. */
  before?: string | undefined
}

export interface TaskRow extends Pick<
  Envelope,
  'id' | 'from' | 'to' | 'subject' | 'date'
> {
  state: TaskState
  due?: string
  late?: true
  /** The recipient's. */
  agentState: AgentState
}

export interface CancelOptions {
  /** At most 500 code points. */
  reason?: string | undefined
}

export interface Cancelled {
  id: string
  /** The recipient had seen it, and has been sent a notice. */
  seen: boolean
}

export interface ReassignOptions {
  /** An address, or with `any`, `project:*` or a list. */
  to: string | readonly string[]
  any?: boolean | undefined
}

/** Later releases may add states. */
export type AgentState =
  'working' | 'idle' | 'away' | 'blocked' | 'gone' | 'unknown' | 'retired'

export interface WhoFilter {
  agent?: string | undefined
  project?: string | undefined
  /** Also retired agents, and those not seen for a day that have nothing waiting. */
  all?: boolean | undefined
}

export interface WhoRow {
  agent: string
  state: AgentState
  /** When the state began. For `unknown`, the agent's last sign, if there is one. */
  since: string | null
  /** Why it is blocked. */
  reason?: 'permission' | 'question' | 'error'
  role?: string
  runtime?: string
  /** Its home, if that is another machine. */
  home?: string
  /** The top of its conversation's working tree. */
  folder?: string
  branch?: string
  unread: number
  /** How many of its tasks are open. */
  tasks: number
  reserved?: string[]
}

export interface JoinOptions {
  /** A runtime's conversation, whose hooks and MCP tools then use this address. */
  session?: string | undefined
  /** One line of at most 120 characters. An empty one clears the role. */
  role?: string | undefined
}

export interface Joined {
  agent: string
  session?: string
  role?: string
  warnings?: string[]
}

export interface Retired {
  agent: string
  unread: number
  /** How many of its tasks are still open. */
  tasks: number
}

export interface UnreserveOptions {
  /** Where relative paths start. Default: the working directory. */
  cwd?: string | undefined
}

export interface ReserveOptions extends UnreserveOptions {
  /** Default: 60. At most 1440. */
  minutes?: number | undefined
}

export interface Unreserved {
  agent: string
  /** From the top of the repository, or absolute outside one. */
  paths: string[]
}

export interface Reserved extends Unreserved {
  expiresAt: string
}

export interface StatusFilter {
  agent?: string | undefined
  project?: string | undefined
}

export interface AgentStatus {
  agent: string
  unread: number
  unacked: number
  /** A watch was seen in the last 60 seconds. */
  watching: boolean
  lastSeen: string | null
  watchState: 'armed' | 'released' | 'stale' | 'never'
  releasedAt: string | null
  inProgress: number
  failed: number
  /** Its home, if that is another machine. Watches there are not seen here. */
  home?: string
}

export interface CleanupOptions<D extends boolean = boolean> {
  /** A whole number, at least 1. */
  olderThanDays: number
  dryRun?: D | undefined
  /** Deletes unread mail too. */
  unread?: boolean | undefined
}

export interface CleanupResult {
  deletedCount: number
  oldestDeleted?: string
  newestDeleted?: string
  unreadDeleted?: number
  /** The old messages that stay because they are unread. */
  skippedUnread?: number
}

export interface CleanupPreview {
  dryRun: true
  wouldDelete: number
  oldest: string | null
  newest: string | null
  /** Up to 50 examples. */
  messages: Envelope[]
  /** The old messages that would stay because they are unread. */
  skippedUnread?: number
}

export interface Storage {
  path: string
  source: 'path' | 'AGENT_MAIL_DB' | 'default'
  default: string | null
  exists: boolean
  defaultExists: boolean
  messages: number | null
  sizeBytes: number | null
  /** Present if the file is on a network or VM-shared file system. */
  warning?: string
}

export interface DeliverOptions {
  /** With a name, a call gives the message that this name holds, so that a restarted worker resumes. Without one, it never gives a held message. */
  consumer?: string | undefined
  /** Default: 30 minutes. */
  leaseMs?: number | undefined
}

export interface Delivery {
  token: string
  /** 1 to 5. */
  presentation: number
  leaseExpiresAt: string
  message: Message
  /** Present if this consumer already held the message under a live lease. */
  warnings?: string[]
  /** Present in a handler of `consume`. */
  readonly signal?: AbortSignal
}

export interface RunningDelivery extends Delivery {
  /** Aborts if the sender cancels the message. What the handler then returns or throws is dropped. */
  readonly signal: AbortSignal
}

export interface CompleteOptions {
  reply?: Reply | undefined
}

export interface Completed {
  id: string
  status: 'acked'
  reply?: Receipt
  /** Why a handler's reply was withheld. */
  warnings?: string[]
}

export interface ReleaseOptions {
  /** How long before it can be delivered again. Default: 0. */
  delayMs?: number | undefined
  /** Move it to the `failed` folder instead. */
  fail?: boolean | undefined
  /** The first 300 characters are kept. */
  reason?: string | undefined
}

export interface Released {
  id: string
  status: 'pending' | 'failed'
}

export interface ExtendOptions {
  /** Default: 30 minutes. */
  leaseMs?: number | undefined
}

export interface Extended {
  id: string
  status: 'in_progress'
  leaseExpiresAt: string
}

export interface WaitOptions {
  signal?: AbortSignal | undefined
  /** May be `Infinity`. */
  timeoutMs?: number | undefined
}

export interface WatchResult {
  /** Up to 50, oldest first. */
  messages: Envelope[]
  remaining: number
  timeout: boolean
}

export interface AskResult {
  /** Of the question. */
  id: string
  /** For a task: the message with its outcome, a `gone` notice, or an urgent question. */
  reply: Message | null
  timeout: boolean
  /** Present for a task. */
  state?: TaskState
  /** Present if `reply` is a notice. */
  notice?: Notice
}

export interface ListenOptions extends WaitOptions {
  /** `'now'` to skip what is unread, or the `cursor` of the last arrival handled. */
  since?: string | undefined
}

export interface Arrival extends Envelope {
  cursor: string
}

/**
 * Returning completes the delivery, with the `reply` if there is one. Throwing releases it.
 * Another handler's reply can be passed on to a third address, for up to 16 hops. It cannot be answered, so that
 * two workers do not answer each other for ever.
 */
export type Handler = (
  message: Message,
  delivery: Delivery,
) => HandlerResult | PromiseLike<HandlerResult>

export type HandlerResult = CompleteOptions | void | null

/** A message that has gone to the `failed` folder. */
export interface Failure {
  agent: string
  id: string
  presentations: number
  reason: string
}

export interface ConsumeOptions extends WaitOptions {
  /** How many handlers run at once. Default: 1. */
  concurrency?: number | undefined
  /** How long after this process dies its messages come back. Renewed meanwhile. Default: 30,000. */
  leaseMs?: number | undefined
  /** Hears what a handler throws, and why its outcome was refused. Default: a line on stderr. */
  onError?: ((error: unknown, message: Message) => void) | undefined
  onFailed?: ((failure: Failure) => void) | undefined
}
