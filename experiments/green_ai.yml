description: The Green AI study, six models in PyTorch and TensorFlow, in NVIDIA's containers

# Georgiou et al., "Green AI: Do Deep Learning Frameworks Have Different Costs?", ICSE 2022.
# The study edited NVIDIA's scripts to shrink the models; here the same values are arguments.
# It takes about six days on a GPU like theirs, and needs become for the governor.
repetitions: 10
warmup: 0
idle: 30
interval: 1

vars:
  repository: https://github.com/NVIDIA/DeepLearningExamples.git
  commit: 729963dd47e7c8bd462ad10bfac7a7b0b604e6dd
  cooldown: 60s
  # Folders on the host, filled by the download scripts in each model's folder of that repository.
  movielens_pytorch: /data/ml-20m/pytorch
  movielens_tensorflow: /data/ml-20m/tensorflow
  wmt16_pytorch: /data/wmt16_de_en/pytorch
  wmt16_tensorflow: /data/wmt16_de_en/tensorflow
  wikitext: /data/wikitext-103
  imagenet: /data/imagenet/images
  imagenet_tfrecords: /data/imagenet/tfrecords
  coco: /data/coco/images
  coco_ssd_tfrecords: /data/coco/ssd_tfrecords
  coco_mask_rcnn_tfrecords: /data/coco/mask_rcnn_tfrecords
  ssd_backbone: /data/backbones/ssd
  mask_rcnn_backbone: /data/backbones/mask_rcnn

x-source: &source
  git: "{{ vars.repository }}"
  commit: "{{ vars.commit }}"

x-protocol: &protocol
  gpus: 1
  requires: {gpus: 1, gpu_memory: 8GiB, nvidia: true, docker: true}
  governor: performance
  cooldown: "{{ vars.cooldown }}"
  container: {ipc: host, ulimits: {memlock: -1, stack: 67108864}}
  # NVIDIA's scripts write their full log to a file, which each command prints when it is done.
  parser: dllogger

# Without a GPU that it can use, TensorFlow would go on with the CPU. PyTorch's scripts fail.
x-tensorflow: &tensorflow
  <<: *protocol
  before: python -c "import tensorflow as tf; assert tf.test.is_gpu_available(), 'no usable GPU'"

workloads:
  - &ncf-pytorch
    <<: *protocol
    name: ncf-pytorch-train
    task: train
    params: {model: ncf, framework: pytorch}
    build: {<<: *source, subfolder: PyTorch/Recommendation/NCF}
    volumes: ["{{ vars.movielens_pytorch }}:/data:ro"]
    command: >-
      python -m torch.distributed.launch --nproc_per_node=1 --use_env ncf.py --mode train
      --data /data --seed 1 --epochs 1 --factors 1 --layers 2 2 1 1 --batch_size 64
      --checkpoint_dir /tmp/model --log_path /tmp/log.json && cat /tmp/log.json

  # As in the study, NCF's inference loads no checkpoint: its work does not depend on the weights.
  - <<: *ncf-pytorch
    name: ncf-pytorch-infer
    task: infer
    command: >-
      python -m torch.distributed.launch --nproc_per_node=1 --use_env ncf.py --mode test
      --data /data --seed 1 --factors 1 --layers 2 2 1 1 --batch_size 64 --valid_batch_size 64
      --log_path /tmp/log.json && cat /tmp/log.json

  - &ncf-tensorflow
    <<: *tensorflow
    name: ncf-tensorflow-train
    task: train
    params: {model: ncf, framework: tensorflow}
    build: {<<: *source, subfolder: TensorFlow/Recommendation/NCF}
    volumes: ["{{ vars.movielens_tensorflow }}:/data:ro"]
    command: >-
      mpirun -np 1 --allow-run-as-root python ncf.py --mode train --amp
      --data /data --seed 1 --epochs 1 --factors 1 --layers 2 2 1 1 --batch-size 64
      --checkpoint-dir /tmp/model --log-path /tmp/log.json && cat /tmp/log.json

  - <<: *ncf-tensorflow
    name: ncf-tensorflow-infer
    task: infer
    command: >-
      mpirun -np 1 --allow-run-as-root python ncf.py --mode test --amp
      --data /data --seed 1 --factors 1 --layers 2 2 1 1 --batch-size 64
      --log-path /tmp/log.json && cat /tmp/log.json

  - &gnmt-pytorch
    <<: *protocol
    name: gnmt-pytorch-train
    task: train
    params: {model: gnmt, framework: pytorch}
    build: {<<: *source, subfolder: PyTorch/Translation/GNMT}
    volumes: ["{{ vars.wmt16_pytorch }}:/data:ro"]
    metrics:
      bleu: {pattern: '"(?:test|eval)_bleu": ([^,}]+)', better: higher}
    command: >-
      python3 -m torch.distributed.launch --nproc_per_node=1 train.py --dataset-dir /data
      --seed 1 --epochs 1 --hidden-size 32 --train-global-batch-size 128
      --save-dir "$RIGBENCH_OUT" --dllog-file /tmp/log.json && cat /tmp/log.json

  - <<: *gnmt-pytorch
    name: gnmt-pytorch-infer
    task: infer
    needs: [gnmt-pytorch-train]
    command: >-
      python3 translate.py --model {{ needs.gnmt-pytorch-train }}/model_best.pth
      --input /data/newstest2014.en --reference /data/newstest2014.de --output /tmp/output
      --batch-size 128 --tables --dllog-file /tmp/log.json && cat /tmp/log.json

  - &gnmt-tensorflow
    <<: *tensorflow
    name: gnmt-tensorflow-train
    task: train
    params: {model: gnmt, framework: tensorflow}
    build: {<<: *source, subfolder: TensorFlow/Translation/GNMT}
    volumes: ["{{ vars.wmt16_tensorflow }}:/data:ro"]
    parser: gnmt
    command: >-
      python nmt.py --data_dir=/data --output_dir=results --num_units=32 --max_train_epochs=1
      --batch_size=128 --learning_rate=2e-3 && cp -r results "$RIGBENCH_OUT"

  # It writes beside the checkpoint that it reads, so it works on a copy.
  - <<: *gnmt-tensorflow
    name: gnmt-tensorflow-infer
    task: infer
    needs: [gnmt-tensorflow-train]
    command: >-
      cp -r {{ needs.gnmt-tensorflow-train }}/results . &&
      python nmt.py --mode=infer --data_dir=/data --output_dir=results --num_units=32
      --infer_batch_size=128

  - &transformer-xl-pytorch
    <<: *protocol
    name: transformer-xl-pytorch-train
    task: train
    params: {model: transformer_xl, framework: pytorch}
    build: {<<: *source, subfolder: PyTorch/LanguageModeling/Transformer-XL}
    volumes: &wikitext ["{{ vars.wikitext }}:/workspace/transformer-xl/data/wikitext-103"]
    metrics: &perplexity
      perplexity: {pattern: '"(?:test_perplexity|test_ppl|eval_ppl)": ([^,}]+)', better: lower}
    # Otherwise the first trial alone would pay for tokenising the text.
    setup: python -c "import data_utils; data_utils.get_lm_corpus('../data/wikitext-103', 'wt103', 'word')"
    command: >-
      bash run_wt103_base.sh train 1 --d_model 256 --d_head 24 --d_inner 256
      --batch_size 16 --max_step 4000 --eval_interval 500 --log_interval 1
      --work_dir "$RIGBENCH_OUT" --dllog_file /tmp/log.json && cat /tmp/log.json

  - <<: *transformer-xl-pytorch
    name: transformer-xl-pytorch-infer
    task: infer
    needs: [transformer-xl-pytorch-train]
    command: >-
      bash run_wt103_base.sh eval 1
      --model {{ needs.transformer-xl-pytorch-train }}/checkpoint_best.pt
      --dllog_file /tmp/log.json && cat /tmp/log.json

  - &transformer-xl-tensorflow
    <<: *tensorflow
    name: transformer-xl-tensorflow-train
    task: train
    params: {model: transformer_xl, framework: tensorflow}
    build: {<<: *source, subfolder: TensorFlow/LanguageModeling/Transformer-XL}
    volumes: *wikitext
    # Its records are cut for one batch size.
    setup: bash run_wt103_base.sh train_data --train_batch_size=16
    command: >-
      bash run_wt103_base.sh train 1 --d_model=256 --d_embed=100 --d_head=24 --d_inner=256
      --train_batch_size=16 --train_steps=4000 --save_steps=4000
      --model_dir="$RIGBENCH_OUT" --raport_file=/tmp/log.json && cat /tmp/log.json

  - <<: *transformer-xl-tensorflow
    name: transformer-xl-tensorflow-infer
    task: infer
    needs: [transformer-xl-tensorflow-train]
    metrics: *perplexity
    # NVIDIA's script names another data set here, which would spoil the cache if it ran first.
    setup: bash run_wt103_base.sh test_data --dataset=wt103
    command: >-
      bash run_wt103_base.sh eval --d_model=256 --d_embed=100 --d_head=24 --d_inner=256
      --eval_ckpt_path={{ needs.transformer-xl-tensorflow-train }}/model.ckpt
      --raport_file=/tmp/log.json && cat /tmp/log.json

  - &resnet50-pytorch
    <<: *protocol
    name: resnet50-pytorch-train
    task: train
    params: {model: resnet50, framework: pytorch}
    build: {<<: *source, subfolder: PyTorch/Classification/ConvNets}
    volumes: ["{{ vars.imagenet }}:/imagenet:ro"]
    command: >-
      python launch.py --model resnet50 --precision AMP --platform DGX1V --mode benchmark_training
      /imagenet --epochs 4 --prof 1851 --batch-size 32 --mixup 0.0
      --raport-file /tmp/log.json && cat /tmp/log.json

  - <<: *resnet50-pytorch
    name: resnet50-pytorch-infer
    task: infer
    command: >-
      python launch.py --model resnet50 --precision AMP --platform DGX1V --mode benchmark_inference
      /imagenet --epochs 50 --prof 100 --batch-size 32
      --raport-file /tmp/log.json && cat /tmp/log.json

  - &resnet50-tensorflow
    <<: *tensorflow
    name: resnet50-tensorflow-train
    task: train
    params: {model: resnet50, framework: tensorflow}
    build: {<<: *source, subfolder: TensorFlow/Classification/ConvNets}
    volumes: ["{{ vars.imagenet_tfrecords }}:/data:ro"]
    # 7,404 steps are PyTorch's 4 times 1,851.
    command: >-
      mpiexec --allow-run-as-root -np 1 python3 main.py --arch=resnet50 --mode=training_benchmark
      --data_dir=/data --iter_unit=batch --num_iter=7404 --batch_size=32
      --amp --static_loss_scale=128 --cosine_lr --label_smoothing=0.1 --lr_init=0.256
      --lr_warmup_epochs=8 --momentum=0.875 --weight_decay=3.0517578125e-05 --weight_init=fan_in
      --results_dir=/tmp/results --log_filename=/tmp/log.json && cat /tmp/log.json

  - <<: *resnet50-tensorflow
    name: resnet50-tensorflow-infer
    task: infer
    volumes: []
    command: >-
      python main.py --arch=resnet50 --mode=inference_benchmark
      --iter_unit=batch --num_iter=5000 --batch_size=32
      --results_dir=/tmp/results --log_filename=/tmp/log.json && cat /tmp/log.json

  - &ssd-pytorch
    <<: *protocol
    name: ssd-pytorch-train
    task: train
    params: {model: ssd, framework: pytorch}
    build: {<<: *source, subfolder: PyTorch/Detection/SSD}
    volumes: ["{{ vars.coco }}:/coco:ro"]
    # Otherwise every trial would download the backbone.
    setup: >-
      TORCH_HOME="$RIGBENCH_DATA/torch"
      python -c "from ssd.model import ResNet; ResNet(weights='IMAGENET1K_V2')"
    command: >-
      TORCH_HOME="$RIGBENCH_DATA/torch"
      python main.py --mode training --backbone resnet50 --data /coco --amp
      --seed 1 --epochs 1 --batch-size 8
      --save "$RIGBENCH_OUT" --json-summary /tmp/log.json && cat /tmp/log.json

  # It would exit with 0 if the checkpoint were missing.
  - <<: *ssd-pytorch
    name: ssd-pytorch-infer
    task: infer
    needs: [ssd-pytorch-train]
    parser: none
    metrics:
      mAP: {pattern: 'Model precision (\S+) mAP', better: higher}
    command: >-
      ls {{ needs.ssd-pytorch-train }}/epoch_0.pt && TORCH_HOME="$RIGBENCH_DATA/torch"
      python main.py --mode evaluation --backbone resnet50 --data /coco --amp
      --seed 1 --eval-batch-size 8 --checkpoint {{ needs.ssd-pytorch-train }}/epoch_0.pt

  - &ssd-tensorflow
    <<: *tensorflow
    name: ssd-tensorflow-train
    task: train
    params: {model: ssd, framework: tensorflow}
    build: {<<: *source, subfolder: TensorFlow/Detection/SSD}
    volumes:
      - "{{ vars.coco_ssd_tfrecords }}:/data/coco2017_tfrecords:ro"
      - "{{ vars.ssd_backbone }}:/checkpoints:ro"
    env:
      TF_ENABLE_CUBLAS_TENSOR_OP_MATH_FP32: 0
      TF_ENABLE_CUDNN_TENSOR_OP_MATH_FP32: 0
      TF_ENABLE_CUDNN_RNN_TENSOR_OP_MATH_FP32: 0
    # The batch size has no option.
    command: >-
      sed 's/batch_size: 32/batch_size: 8/' configs/ssd320_full_1gpus.config > /tmp/ssd.config &&
      python object_detection/model_main.py --pipeline_config_path=/tmp/ssd.config
      --num_train_steps=14785
      --model_dir="$RIGBENCH_OUT" --raport_file=/tmp/log.json && cat /tmp/log.json

  - <<: *ssd-tensorflow
    name: ssd-tensorflow-infer
    task: infer
    needs: [ssd-tensorflow-train]
    parser: none
    metrics:
      mAP: {pattern: 'DetectionBoxes_Precision/mAP = ([^,\s]+)', better: higher}
    command: >-
      python object_detection/model_main.py --pipeline_config_path=configs/ssd320_full_1gpus.config
      --checkpoint_dir={{ needs.ssd-tensorflow-train }} --run_once --model_dir=/tmp/results

  - &mask-rcnn-pytorch
    <<: *protocol
    name: mask-rcnn-pytorch-train
    task: train
    params: {model: mask_rcnn, framework: pytorch}
    build: {<<: *source, subfolder: PyTorch/Segmentation/MaskRCNN/pytorch}
    volumes: ["{{ vars.coco }}:/datasets/data:ro"]
    metrics:
      samples_per_second: '"(?:train|inference)_perf_fps": ([^,}]+)'
    # Otherwise every trial would download the backbone.
    setup: >-
      TORCH_HOME="$RIGBENCH_DATA/torch"
      python -c "from maskrcnn_benchmark.config.paths_catalog import ModelCatalog;
      from maskrcnn_benchmark.utils.model_zoo import cache_url;
      cache_url(ModelCatalog.get('ImageNetPretrained/MSRA/R-50'))"
    command: >-
      TORCH_HOME="$RIGBENCH_DATA/torch"
      python tools/train_net.py --config-file configs/e2e_mask_rcnn_R_50_FPN_1x_1GPU.yaml
      --amp --skip-test --max_steps 1000 --json-summary /tmp/log.json
      DATASETS.TRAIN '("coco_2017_train", "coco_2017_val")' DATASETS.TEST '("coco_2017_val",)'
      MODEL.RPN.ANCHOR_STRIDE '(2, 4, 4, 4, 8)' MODEL.RPN.PRE_NMS_TOP_N_TRAIN 200
      OUTPUT_DIR "$RIGBENCH_OUT" && cat /tmp/log.json

  - <<: *mask-rcnn-pytorch
    name: mask-rcnn-pytorch-infer
    task: infer
    needs: [mask-rcnn-pytorch-train]
    command: >-
      python tools/test_net.py --config-file configs/e2e_mask_rcnn_R_50_FPN_1x_1GPU.yaml
      --amp --json-summary /tmp/log.json
      DATASETS.TEST '("coco_2017_val",)' MODEL.RPN.ANCHOR_STRIDE '(2, 4, 4, 4, 8)'
      MODEL.RPN.PRE_NMS_TOP_N_TEST 100 MODEL.RPN.POST_NMS_TOP_N_TEST 100
      MODEL.RPN.FPN_POST_NMS_TOP_N_TEST 100
      MODEL.WEIGHT {{ needs.mask-rcnn-pytorch-train }}/model_final.pth && cat /tmp/log.json

  - &mask-rcnn-tensorflow
    <<: *tensorflow
    name: mask-rcnn-tensorflow-train
    task: train
    params: {model: mask_rcnn, framework: tensorflow}
    build: {<<: *source, subfolder: TensorFlow2/Segmentation/MaskRCNN}
    volumes:
      - "{{ vars.coco_mask_rcnn_tfrecords }}:/data:ro"
      - "{{ vars.mask_rcnn_backbone }}:/weights:ro"
    command: >-
      python main.py train --amp --epochs 1 --steps_per_epoch 1000 --train_batch_size 4
      --model_dir "$RIGBENCH_OUT" --log_file /tmp/log.json && cat /tmp/log.json

  - <<: *mask-rcnn-tensorflow
    name: mask-rcnn-tensorflow-infer
    task: infer
    needs: [mask-rcnn-tensorflow-train]
    command: >-
      python main.py infer --amp --eval_samples 5000 --eval_batch_size 4
      --model_dir {{ needs.mask-rcnn-tensorflow-train }}
      --log_file /tmp/log.json && cat /tmp/log.json
