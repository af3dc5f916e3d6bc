// The requests that apps/web/service.cpp answers, and the data that bundle.py puts into the page.

/** A scenario's text, and the text of each file that it may name. */
interface Job { text: string; files: Record<string, string> }
/** `key` is the path of the scenario's key that the message is about, or is empty. */
interface Problem { key: string; message: string }
interface Field { path: string; meaning: string; words: string[]; isText: boolean; isChoice: boolean }
interface LessonEntry { name: string; title: string; trains: boolean }
interface Lesson {
  name: string;
  title: string;
  parts: Part[];
  exercises: { question: string; try: string[] }[];
  scenario: object;
  warnings?: string[];
}
/** A scenario as it was read. `stated` and `resolved` have values by their keys' paths. */
interface Reading {
  text: string;
  stated: Record<string, string>;
  resolved?: Record<string, string>;
  named: string[];
  warnings: Problem[];
  problem?: Problem;
}
type Question = "run" | "compare" | "advise" | "plan";
/** What a link holds. Without a `question`, it asks for a comparison if there is a pinned scenario. */
interface Shared { job: Job; pinned?: Job; question?: Question; keepsLayout?: boolean }
interface Answer { page: Page; data: object; file: string }

interface Verbs {
  catalog: [object, { fields: Field[]; lessons: LessonEntry[]; version: string }];
  edit: [{ job: Job; changes: string[] }, Reading];
  open: [{ name: string }, { text: string; key: string | null }];
  import: [{ files: Job["files"] }, { text: string; notes: string[]; hasModel: boolean }];
  html: [{ page: Page }, { file: string }];
  lesson: [{ name: string; changes: string[] }, Lesson];
  run: [{ job: Job }, Answer];
  advise: [{ job: Job }, Answer];
  trace: [{ job: Job }, Answer];
  plan: [{ job: Job; keepsLayout?: boolean }, Answer];
  compare: [{ job: Job; pinned?: Job }, Answer];
}

interface Bundled {
  /** The simulator's WebAssembly, gzipped and in base 64, and the source of the worker that runs it. */
  wasm: string;
  worker: string;
  /** The example scenarios' texts, by name. */
  examples: Record<string, string>;
  /** The results of the lessons that train on threads, by the lesson's name and changes with spaces between. */
  lessons: Record<string, Lesson>;
}
declare const bundled: Bundled;

/** What Emscripten defines in the worker. */
interface Instance {
  HEAPU8: Uint8Array;
  _steptime_serve(request: number, bytes: number, size: number): number;
  _malloc(size: number): number;
  _free(address: number): void;
  stringToNewUTF8(text: string): number;
  UTF8ToString(address: number): string;
}
declare function createSimulator(options: object): Promise<Instance>;
