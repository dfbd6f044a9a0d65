#include "scene.h"

struct scene *scene_begin_with(void **state, const char *route_keys, const char *upstream_keys)
{
    struct scene *scene = *state;
    const char *scheme = scene->back == HTTP2 ? "h2c" : "http";
    scene->world = world_new(1);
    scene->first = origin_new(scene->world, 9001, scene->back);
    scene->second = origin_new(scene->world, 9002, scene->back);
    scene->spare = origin_new(scene->world, 9003, scene->back);
    scene->hop = hop_new(scene->world,
                         "listen: 127.0.0.1:8080\n"
                         "upstreams:\n"
                         "  api: {servers: '%1$s://127.0.0.1:9001', %2$s}\n"
                         "  pair: {servers: ['%1$s://127.0.0.1:9001', '%1$s://127.0.0.1:9002'], %2$s}\n"
                         "  spare: {servers: '%1$s://127.0.0.1:9003', %2$s}\n"
                         "defaults: {upstream: api}\n"
                         "routes: {%3$s}\n",
                         scheme, upstream_keys, route_keys);
    return scene;
}

struct scene *scene_begin(void **state, const char *route_keys)
{
    return scene_begin_with(state, route_keys, "");
}

int scene_end(void **state)
{
    world_free(((struct scene *)*state)->world);
    return 0;
}

struct call *scene_start(struct scene *scene, struct request request)
{
    request.protocol = scene->front;
    return call_start(scene->world, request);
}

struct call *scene_play(struct scene *scene, struct request request)
{
    struct call *call = scene_start(scene, request);
    world_run_out(scene->world);
    return call;
}
