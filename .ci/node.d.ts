// The parts of Node.js and of its packages that the drivers use. Their own types come only from npm.

declare const process: {
  argv: string[];
  stdin: object;
  stdout: { write(text: string): void };
  cwd(): string;
  exit(code?: number): never;
};

declare module "node:crypto" {
  export function randomUUID(): string;
}

declare module "node:fs" {
  export function existsSync(path: string): boolean;
  export function readFileSync(path: string, encoding: "utf8"): string;
}

declare module "node:module" {
  export function createRequire(from: string): {
    <Exports>(name: string): Exports;
    resolve: { paths(name: string): string[] | null };
  };
}

declare module "node:net" {
  interface Socket extends AsyncIterable<Uint8Array> {
    setTimeout(millis: number, listener: () => void): void;
    write(text: string): void;
    destroy(error: Error): void;
  }
  export function connect(port: number, host: string): Socket;
}

declare module "node:readline" {
  export function createInterface(options: { input: object }): {
    on(event: "line" | "close", listener: (line: string) => void): void;
  };
}

declare module "node:timers/promises" {
  export function setTimeout<T>(
    millis: number,
    value: T,
    options: { signal: AbortSignal },
  ): Promise<T>;
}

declare module "ioredis" {
  type Address = { host: string; port: number };
  export default class Redis {
    constructor(options: Address | { sentinels: Address[]; name?: string });
    on(event: "error", listener: (error: Error) => void): void;
  }
  export class Cluster {
    constructor(nodes: Address[]);
    on(event: "error", listener: (error: Error) => void): void;
  }
}

declare module "redlock" {
  type Retries = { retryCount: number };
  interface Lock {
    expiration: number;
    release(): Promise<object>;
    extend(millis: number): Promise<Lock>;
  }
  export class ExecutionError extends Error {}
  export class ResourceLockedError extends Error {}
  export default class Redlock {
    constructor(clients: object[]);
    settings: { retryDelay: number };
    on(event: "error", listener: (error: Error) => void): void;
    acquire(keys: string[], millis: number, settings: Retries): Promise<Lock>;
    using<T>(
      keys: string[],
      millis: number,
      settings: Retries,
      routine: (signal: AbortSignal) => Promise<T>,
    ): Promise<T>;
  }
}
