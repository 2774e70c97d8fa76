unprobe run corpus.conllu --model distilbert/distilgpt2 --tasks upos,deprel --layers 3 --out runs/mine
unprobe amnesic data/ud-english-ewt --concept upos --layers 11 --modes unmasked --seeds 0 --out runs/upos
unprobe run --workers 2 --out runs/demo
unprobe fetch paper-gold --out data/paper-gold
unprobe fetch pmb-4.0.0-en --out data/pmb-4.0.0/en
unprobe fetch pmb-4.0.0-de --out data/pmb-4.0.0/de
unprobe fetch ud-english-ewt --out data/ud-english-ewt
unprobe supertag sem-0.1.0.zip --out tagged
unprobe run tagged --out runs/tagged
unprobe paper --data data/paper-gold --out runs/paper
unprobe run results/gold/study.toml --workers 2 --out runs/gold
unprobe run data/ud-english-ewt --model distilbert/distilgpt2 --tasks upos,deprel --layers 3 --out runs/ewt
unprobe run data/pmb-4.0.0/de --model google-bert/bert-base-multilingual-cased --layers 8 --out runs/de
unprobe run bios.csv --tasks gender,job --layers 12 --out runs/bios
unprobe erase vectors.npy --labels labels.csv --concept gender --out cleaned
unprobe erase more.npy --apply cleaned/eraser.safetensors --out cleaned-more
unprobe cache
unprobe cache --clear
unprobe run data/paper-gold --layers 0,6-8 --erasers leace,mean --dry-run
unprobe run data/paper-gold --layers 12 --out runs/last-layer
unprobe report runs/last-layer
