description: A chat server under load, as latency, goodput and joules a token by the number of users

# For another model, by its name on Hugging Face or its folder on the host: --set model=NAME
# For other loads: --set users=1,8,64
repetitions: 3
warmup: 0 # Each trial warms the server up.

vars:
  # With a number here, each user sends that many requests a second, and waits for no reply.
  rate_per_user: null

  # Small is `transformers serve` on the CPU. For vLLM on a GPU: --set size=full
  small:
    input_tokens: 64
    output_tokens: 16
    duration: 15s
    slo: {ttft: 3s, tpot: 300ms}
    gpus: 0
    # Its command imports requests, and does not declare it.
    pip: [torch==2.13.0, "transformers[serving]==5.20.2", requests==2.32.5]
    # `setup` has fetched the model, so starting need not wait for the hub.
    # Threads that spin as they wait would starve each other whenever anything else needs a core.
    program: [env, HF_HUB_OFFLINE=1, OMP_WAIT_POLICY=passive, transformers, serve]
    options: [
      --device=cpu, --dtype=float32, --continuous-batching,
      --cb-block-size=32, --cb-num-blocks=256, --cb-max-batch-tokens=256,
    ]
    # It refuses ignore_eos, and this does the same.
    body: {ignore_eos: null, generation_config: '{"eos_token_id": -1}'}
  full:
    input_tokens: 512
    output_tokens: 128
    duration: 60s
    slo: {ttft: 500ms, tpot: 30ms}
    gpus: 1
    image: vllm/vllm-openai:v0.35.0
    program: [] # The image's entrypoint is `vllm serve`.
    options: [--max-model-len=2048, --enable-prompt-tokens-details]
    body: {}

workloads:
  - name: chat
    task: infer
    params: {model: HuggingFaceTB/SmolLM2-135M-Instruct, size: small}
    matrix: {users: [1, 4, 16]}
    gpus: "{{ vars[size].gpus }}"

    pip: "{{ vars.small.pip if size == 'small' }}"
    requires: {python: "{{ '3.10' if size == 'small' }}"}
    files: "{{ ['workloads/download_model.py'] if size == 'small' }}"
    env: {HF_HUB_DISABLE_PROGRESS_BARS: 1}
    setup: "{{ ['python', 'workloads/download_model.py', '--chat', model] if size == 'small' }}"

    image: "{{ vars.full.image if size == 'full' }}"
    container: "{{ {'ipc': 'host'} if size == 'full' }}"
    volumes:
      - "{{ 'rigbench-huggingface:/root/.cache/huggingface' if size == 'full' }}"
      - "{{ 'rigbench-vllm:/root/.cache/vllm' if size == 'full' }}"
      - "{{ model ~ ':' ~ model ~ ':ro' if size == 'full' and model.startswith('/') }}"

    server:
      command:
        - "{{ vars[size].program }}"
        - "{{ model }}"
        - --host=127.0.0.1
        - --port=$RIGBENCH_PORT
        - "{{ '--tensor-parallel-size=' ~ vars.full.gpus if size == 'full' }}"
        - "{{ vars[size].options }}"
      start_timeout: 30m # vLLM's first start downloads and compiles the model.
    load:
      concurrency: "{{ users if not vars.rate_per_user }}"
      rate: "{{ users * vars.rate_per_user if vars.rate_per_user }}"
      input_tokens: "{{ vars[size].input_tokens }}"
      output_tokens: "{{ vars[size].output_tokens }}"
      duration: "{{ vars[size].duration }}"
      slo: "{{ vars[size].slo }}"
      model: "{{ model }}"
      body: "{{ vars[size].body }}"
