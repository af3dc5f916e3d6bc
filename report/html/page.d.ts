// The data that `page_data` in report/render.cpp writes, and that the scripts beside this file draw.

interface Page {
  title: string;
  subtitle: string;
  decision: { text: string; risks: string[]; tone: string };
  /** Each card has a label, a value and a note. */
  headlines: string[][];
  parts: Part[];
}

type Part = HeadingPart | WordsPart | ListingPart | TablePart | LanesPart | ChartPart | QuestionPart | ExchangePart;
interface HeadingPart { heading: string; wide: boolean }
interface WordsPart { text: string; label?: string }
interface ListingPart { figure: string }
interface TablePart { table: string[][]; alignment: string; tones: string[] }
interface QuestionPart { question: string; choices: string[]; right: number }

type Stretch = [start: number, length: number, busy: number, letter: string, first: number, last: number];
interface LanesPart { lanes: { name: string; stretches: Stretch[] }[]; names: string[]; seconds: number; ticks: number }

interface Send { from: number; to: number; chunk: number; adds: boolean }
interface ExchangePart { exchange: { sends: Send[]; holdings: number[][][] }[] }

type Axis = "x" | "y";
interface Point { x: number; y: number; note: string; xRange?: number[]; yRange?: number[]; label?: string; marked?: boolean }
interface Series { name: string; points: Point[]; guide: boolean }
interface Limit { name: string; axis: Axis; value: number }
interface ChartPart {
  chart: "bars" | "lines" | "areas" | "points";
  x: string;
  y: string;
  labels: string[];
  series: Series[];
  limits: Limit[];
  fullScale: number | null;
  logarithmic: boolean;
}

/** As much of Chart.js as the scripts use. */
declare class Chart {
  constructor(canvas: HTMLCanvasElement, config: object);
  static defaults: { font: { family: string } };
  static getChart(canvas: HTMLCanvasElement): Chart | undefined;
  ctx: CanvasRenderingContext2D;
  scales: Record<Axis, { getPixelForValue(value: number): number }>;
  chartArea: { left: number; right: number; top: number; bottom: number; width: number; height: number };
  data: { datasets: { points: Point[]; borderColor: string }[] };
  isDatasetVisible(index: number): boolean;
  getDatasetMeta(index: number): { data: { x: number; y: number }[] };
  destroy(): void;
}
