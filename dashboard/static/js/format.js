// Numbers, times and the scheduler's reasons, in words.

const decimal = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const precise = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

const RESOURCES = new Map([
  ["cpu", "CPU"],
  ["memory", "Memory"],
  ["card-memory", "GPU memory"],
  ["volcano.sh/vgpu-memory", "GPU memory"],
  ["volcano.sh/vgpu-cores", "GPU cores"],
  ["volcano.sh/vgpu-number", "GPU slices"],
  ["volcano.sh/gpu-memory", "GPU memory (gpu-share)"],
  ["volcano.sh/gpu-number", "GPUs (gpu-number)"],
  ["nvidia.com/gpumem", "GPU memory (HAMi)"],
  ["nvidia.com/gpucores", "GPU cores (HAMi)"],
  ["nvidia.com/gpu", "GPUs"],
  ["claimed-gpus", "GPUs (DRA)"],
]);

const REASONS = new Map([
  ["NeverFits", "Can never fit"],
  ["Maintenance", "Its nodes have maintenance"],
  ["NodesOverloaded", "Its nodes are too busy"],
  ["RevocableZoneClosed", "Its revocable zone is closed"],
  ["ConstraintsUnmet", "No node meets its constraints"],
  ["NotEnoughResources", "The cluster is full"],
  ["Fragmented", "Free resources are fragmented"],
  ["RoomHeld", "Reserved for others"],
  ["AwaitingEvictions", "Awaits evictions"],
  ["RoomPromised", "Promised to others"],
  ["QueueLimit", "At its queue's limit"],
  ["ExceedsQueueCapability", "Larger than its queue allows"],
  ["GpuModelQuota", "At its queue's GPU quota"],
  ["ExceedsGpuModelQuota", "Larger than its queue's GPU quota"],
  ["UserLimit", "At its user's limit"],
  ["ExceedsUserLimit", "Larger than one user may have"],
  ["NamespaceQuota", "At its namespace's quota"],
  ["QueueClosed", "Its queue is closed"],
  ["QueueUnusable", "Its queue cannot be used"],
  ["NotAQueueMember", "Not a member of its queue"],
  ["ExceedsQueueTimeLimit", "Longer than its queue allows"],
  ["InLine", "In line behind others"],
  ["NotEnoughTasks", "Its pods are missing"],
  ["MissingPodGroup", "Its PodGroup is missing"],
  ["Unsupported", "Asks for something unsupported"],
  ["VolumeUnavailable", "A volume is not available"],
  ["AwaitingDevices", "Awaits its devices"],
  ["AwaitingScheduler", "Awaits another scheduler"],
  ["AwaitingExtender", "Awaits the extender"],
  ["RefusedByExtender", "The extender refuses it"],
  ["ExtenderUnavailable", "The extender does not answer"],
  ["BindFailed", "Binding failed"],
  ["SchedulerError", "The scheduler met an error"],
]);

export const number = (value) => decimal.format(value);
export const hours = (value) => (value < 1 ? small : decimal).format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${whole ? Math.round((100 * part) / whole) : 0}%`;
export const resourceName = (resource) => RESOURCES.get(resource) ?? ofDeviceClass(resource) ?? resource;
export const reasonText = (reason) => REASONS.get(reason) ?? reason;
export const cardMemory = (mebibytes) => bytes(mebibytes * 2 ** 20);
export const moment = (seconds) => new Date(seconds * 1000).toLocaleString();

export function clock(seconds) {
  return new Date(seconds * 1000).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}

export function amount(resource, value) {
  if (resource === "cpu") return (value < 1000 ? precise : decimal).format(value / 1000);
  if (resourceName(resource).startsWith("GPU memory")) return cardMemory(value);
  return /^(memory|ephemeral-storage|hugepages-.*|(.*\/)?memory\.deviceclass\/.*)$/.test(resource) ? bytes(value) : number(value);
}

export function amounts(values) {
  const each = Object.entries(values).map(([name, value]) => `${resourceName(name)} ${amount(name, value)}`);
  return each.join(" · ");
}

export function age(seconds) {
  const passed = Math.max(0, Date.now() / 1000 - seconds);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([each]) => passed >= 2 * each) ?? [1, "s"];
  return `${Math.floor(passed / size)}${unit}`;
}

/** A length of time in its two largest units, as in 3m 20s. */
export function period(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const parts = [[whole / 86400, "d"], [(whole / 3600) % 24, "h"], [(whole / 60) % 60, "m"], [whole % 60, "s"]];
  const first = parts.findIndex(([size]) => size >= 1);
  const shown = first < 0 ? [] : parts.slice(first, first + 2).filter(([size]) => size >= 1);
  return shown.map(([size, unit]) => `${Math.floor(size)}${unit}`).join(" ") || "0s";
}

/** A queue's names for the devices of a DeviceClass, and for one of their capacities. */
function ofDeviceClass(resource) {
  const [, capacity, name] = /^(?:(.+)\.)?deviceclass\/(.+)$/.exec(resource) ?? [];
  return name && (capacity ? `${capacity} of ${name}` : `Devices of ${name}`);
}

function bytes(value) {
  if (!value) return "0";
  const power = Math.min(5, Math.floor(Math.log2(Math.abs(value)) / 10));
  return `${number(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}
