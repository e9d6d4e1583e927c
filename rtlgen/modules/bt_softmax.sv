// Steers the table unit and the requantizers through TFLite's fixed-point softmax.
//
// The loops sweep each row three times. The first sweep finds the largest byte, which offsets the
// table's index from then on. The second adds up the entries, for bt_reciprocal. The third scales
// the entries by that reciprocal, and only its results are kept.
module bt_softmax
  import bt_pkg::*;
#(
  parameter int unsigned Beat          = 1,
  parameter int unsigned ProductCycles = 5
) (
  input  logic                  clk_i,
  input  logic                  rst_i,
  input  logic                  start_i,
  input  pass_t                 pass_i,
  input  logic                  ends_row_i,  // from the loops
  output logic                  hold_o,
  input  step_t                 step_i,
  input  logic [Beat-1:0][7:0]  bytes_i,
  output logic [Beat-1:0][7:0]  offsets_o,   // the largest plus 128; zero in other passes
  input  logic [Beat-1:0]       mask_i,      // from bt_beats
  input  logic                  ends_pixel_i,
  output logic                  keeps_o,     // the beat at mask_i
  input  logic [Beat-1:0][31:0] entries_i,   // two cycles after their mask
  input  logic [47:0]           product_i,   // these are bt_reciprocal's
  output loan_t                 loan_o
);
  logic unused_inputs;
  assign unused_inputs = ^{pass_i, step_i, entries_i};

  // The sweep, one-hot, at three places along the pipeline. Other passes count as a third sweep.
  logic [2:0] looping_q, reading_q, draining_q;
  logic       enabled, ends_reading, nearly_ready;

  assign enabled      = pass_i.is_softmax[0];
  assign ends_reading = step_i.valid && step_i.ends_pixel;
  assign keeps_o      = draining_q[2];

  always_ff @(posedge clk_i) begin
    if (enabled && ends_row_i) looping_q <= {looping_q[1:0], looping_q[2]};
    if (enabled && ends_reading) reading_q <= {reading_q[1:0], reading_q[2]};
    if (enabled && ends_pixel_i) draining_q <= {draining_q[1:0], draining_q[2]};
    if (start_i) {looping_q, reading_q, draining_q} <= {3{!enabled, 1'b0, enabled}};

    if (start_i || nearly_ready) hold_o <= 1'b0;
    else if (ends_row_i && looping_q[1]) hold_o <= 1'b1;
  end

  // A lane with no byte to look at takes its neighbour's largest, so all agree by the second sweep.
  logic [Beat-1:0][7:0] largest_q;
  assign offsets_o = largest_q;

  for (genvar n = 0; n < Beat; n++) begin : gen_lane
    logic       in_row, looks;
    logic [7:0] candidate;

    assign in_row    = n == 0 || !step_i.in_last_tile || pass_i.last_tile_lanes[3:0] > 4'(n);
    assign looks     = step_i.valid && reading_q[0] && in_row;
    assign candidate = looks || Beat == 1 ? bytes_i[n] ^ 8'h80 : largest_q[(n+1)%Beat];

    always_ff @(posedge clk_i) begin
      if (start_i || (ends_reading && reading_q[2])) largest_q[n] <= '0;
      else if ((looks || Beat > 1) && candidate > largest_q[n]) largest_q[n] <= candidate;
    end
  end

  // Each entry is rounded to Q12.19. Several lanes add theirs in a tree, one level a cycle.
  logic [Beat-1:0] mask;
  logic [22:0]     terms;
  logic            clears, adds, ends_sum, rounds_up;

  bt_delay #(.Width(Beat), .Cycles(2)) u_mask (.clk_i, .rst_i(1'b0), .value_i(mask_i), .value_o(mask));
  bt_delay #(.Width(3), .Cycles(2 + $clog2(Beat))) u_sweep (
    .clk_i, .rst_i,
    .value_i({ends_pixel_i && draining_q[0], mask_i[0] && draining_q[1], ends_pixel_i && draining_q[1]}),
    .value_o({clears, adds, ends_sum})
  );

  if (Beat > 1) begin : gen_lanes
    // Node n adds nodes 2n and 2n + 1, and those from Beat up are the lanes.
    for (genvar n = 1; n < 2 * Beat; n++) begin : gen_node
      logic [22:0] sum;
      if (n < Beat) begin : gen_pair
        always_ff @(posedge clk_i) sum <= gen_node[2*n].sum + gen_node[2*n+1].sum;
      end else begin : gen_entry
        assign sum = (mask[n-Beat] ? 23'(entries_i[n-Beat][30:12]) : '0) + 23'(mask[n-Beat] && entries_i[n-Beat][11]);
      end
    end
    assign {terms, rounds_up} = {gen_node[1].sum, 1'b0};
  end else begin : gen_one_lane
    logic unused_mask;
    assign unused_mask        = mask[0];
    assign {terms, rounds_up} = 24'(entries_i[0][30:11]);
  end

  bt_reciprocal #(.ProductCycles(ProductCycles)) u_reciprocal (
    .clk_i, .rst_i, .enabled_i(enabled), .clear_i(clears), .add_i(adds), .term_i(terms), .carry_i(rounds_up),
    .last_i(ends_sum), .nearly_ready_o(nearly_ready), .product_i, .loan_o
  );
endmodule
