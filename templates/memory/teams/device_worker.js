// Service worker that caches the device page for offline use. API requests bypass the cache.

const CACHE_NAME = "cordon-device-{{ version }}";
const CACHED_PATHS = [{% for file in files %}"{{ file }}", {% endfor %}];

async function precacheFiles() {
  await (await caches.open(CACHE_NAME)).addAll(CACHED_PATHS.map((file) => new Request(file, { cache: "reload" })));
  await skipWaiting();
}

async function activateWorker() {
  await Promise.all((await caches.keys()).filter((name) => name !== CACHE_NAME).map((name) => caches.delete(name)));
  await clients.claim();
}

addEventListener("install", (event) => event.waitUntil(precacheFiles()));
addEventListener("activate", (event) => event.waitUntil(activateWorker()));
addEventListener("fetch", (event) => {
  const { pathname } = new URL(event.request.url);
  if (CACHED_PATHS.includes(pathname)) event.respondWith(caches.match(pathname).then((cachedResponse) => cachedResponse ?? fetch(event.request)));
});
